"""NVFlare's FedAvg, with a first model of its own and no file written in each round."""

import pathlib

import numpy as np
from nvflare.app_common.abstract.fl_model import FLModel
from nvflare.app_common.workflows.fedavg import FedAvg
from nvflare.fuel.utils import fobs


class Rounds(FedAvg):
    def __init__(self, tensors, values, torch, verdict, **options):
        super().__init__(persistor_id="", **options)
        self.tensors, self.values, self.torch, self.verdict = tensors, values, torch, verdict

    def load_model(self):
        if self.tensors == 0:
            import torch

            torch.manual_seed(1)
            layers = [torch.nn.Linear(784, 200), torch.nn.ReLU(), torch.nn.Linear(200, 10)]
            return FLModel(
                params={name: one.numpy() for name, one in torch.nn.Sequential(*layers).state_dict().items()}
            )
        params = {f"t{i}": np.zeros(self.values, np.float32) for i in range(self.tensors)}
        if self.torch:
            import torch
            from nvflare.app_opt.pt.decomposers import TensorDecomposer

            fobs.register(TensorDecomposer)
            params = {name: torch.from_numpy(values) for name, values in params.items()}
        return FLModel(params=params)

    def save_model(self, model):
        if self.current_round < self.num_rounds - 1:
            return
        right = all((values == self.num_rounds).all() for values in model.params.values())
        pathlib.Path(self.verdict).write_text(str(model.metrics["accuracy"] if self.tensors == 0 else right))
