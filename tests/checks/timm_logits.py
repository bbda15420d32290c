"""Checks that published ResNet weights give timm's logits in Muster. It downloads them, so it is no part of CI.

Run it with a Python that has timm, and with `muster` on the PATH: python timm_logits.py [resnet18.a1_in1k]
"""

import json
import pathlib
import shutil
import subprocess
import sys
import tempfile

import huggingface_hub
import numpy as np
import timm
import torch

name = sys.argv[1] if len(sys.argv) > 1 else "resnet18.a1_in1k"
images = torch.randn(4, 3, 224, 224, generator=torch.manual_seed(0))
with torch.no_grad():
    expected = timm.create_model(name, pretrained=True).eval()(images).numpy()

with tempfile.TemporaryDirectory() as scratch:
    folder = pathlib.Path(scratch)
    (folder / "job").mkdir()
    shutil.copyfile(huggingface_hub.hf_hub_download(f"timm/{name}", "model.safetensors"), folder / "job/w.safetensors")
    job = {
        "name": "unchanged",
        "model": {"type": "torch.resnet", "depth": int(name[6:8]), "classes": 1000, "weights": "w.safetensors"},
        # As a regression, `muster predict` writes the outputs with no softmax.
        "data": {"problem": "regression"},
        "server": {"controllers": [{"type": "fedavg", "rounds": 1}]},
        "site": {"executors": [{"tasks": "train", "type": "shift", "add": 0}]},
    }
    (folder / "job/job.yml").write_text(json.dumps(job))
    np.save(folder / "x.npy", images.numpy())
    subprocess.run(["muster", "simulate", "job", "--sites", "1", "--out", "out"], cwd=folder, check=True)
    subprocess.run(["muster", "predict", "out", "--input", "x.npy", "--out", "p.csv"], cwd=folder, check=True)
    gap = np.abs(np.loadtxt(folder / "p.csv", delimiter=",", skiprows=1)[:, 1:] - expected).max()

print(f"{name}: the logits reach {np.abs(expected).max():.1f}, and differ by at most {gap:.1e}")
sys.exit(0 if gap < 1e-4 else 1)
