"""XGBoost on the benchmark's rows. Its time runs from reading the files to the last tree, and leaves out start-up."""

import concurrent.futures
import fcntl
import json
import multiprocessing
import os
import socket
import struct
import sys
import time

import numpy as np
import pyarrow as pa
import xgboost
from pyarrow import parquet

PORT = 9091
SIOCSIFFLAGS, IFF_UP = 0x8914, 1


def train(files, threads):
    start = time.monotonic()
    table = pa.concat_tables(parquet.ParquetFile(file).read() for file in files)
    *columns, labels = (column.to_numpy() for column in table.columns)
    rows = xgboost.QuantileDMatrix(np.stack(columns, 1), labels, nthread=threads)
    params, scores = {"objective": "binary:logistic", "max_depth": 6, "nthread": threads}, {}
    xgboost.train(params, rows, 100, evals=[(rows, "train")], evals_result=scores, verbose_eval=False)
    return {"seconds": time.monotonic() - start, "logloss": scores["train"]["logloss"][-1]}


def serve(sites):
    from xgboost import federated

    federated.run_federated_server(sites, PORT)


def take_part(rank, files):
    options = {"federated_server_address": f"127.0.0.1:{PORT}", "federated_world_size": len(files)}
    with xgboost.collective.CommunicatorContext(dmlc_communicator="federated", federated_rank=rank, **options):
        xgboost.collective.allreduce(np.zeros(1), xgboost.collective.Op.SUM)
        return train([files[rank]], 1)


def federate(files):
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    context = multiprocessing.get_context("spawn")
    server = context.Process(target=serve, args=(len(files),), daemon=True)
    server.start()
    with concurrent.futures.ProcessPoolExecutor(len(files), context) as pool:
        results = list(pool.map(take_part, range(len(files)), [files] * len(files)))
    server.kill()
    return max(results, key=lambda result: result["seconds"])


if __name__ == "__main__":
    files = [f"{sys.argv[2]}/{site}.parquet" for site in range(1, 5)]
    print(json.dumps(train(files, os.cpu_count()) if sys.argv[1] == "pooled" else federate(files)))
