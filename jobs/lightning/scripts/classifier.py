"""A Lightning classifier for Fashion-MNIST. The lines with `flare` are all that federates it."""

import gzip
import pathlib

import lightning
import muster.client.lightning as flare
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


def read_idx(path: str, header: int) -> torch.Tensor:
    return torch.frombuffer(bytearray(gzip.decompress(pathlib.Path(path).read_bytes())), dtype=torch.uint8)[header:]


class Fashion(lightning.LightningDataModule):  # type: ignore[misc]
    def __init__(self, files: dict[str, dict[str, str]]) -> None:
        super().__init__()
        self.splits = {
            split: TensorDataset(
                read_idx(files[split]["images"], 16).view(-1, 784) / 255, read_idx(files[split]["labels"], 8).long()
            )
            for split in ("train", "test")
        }

    def train_dataloader(self) -> DataLoader:
        return DataLoader(self.splits["train"], batch_size=64, shuffle=True)

    def test_dataloader(self) -> DataLoader:
        return DataLoader(self.splits["test"], batch_size=1000)


class Classifier(lightning.LightningModule):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(784, 200), nn.ReLU(), nn.Dropout(0.1), nn.Linear(200, 10))

    def training_step(self, batch: list[torch.Tensor]) -> torch.Tensor:
        loss = nn.functional.cross_entropy(self.layers(batch[0]), batch[1])
        self.log("loss", loss)
        return loss

    def test_step(self, batch: list[torch.Tensor]) -> None:
        scores = self.layers(batch[0])
        self.log("test_loss", nn.functional.cross_entropy(scores, batch[1]))
        self.log("test_accuracy", (scores.argmax(1) == batch[1]).float().mean())

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), lr=0.001)


def main() -> None:
    lightning.seed_everything(1)
    flare.init()
    module, data = Classifier(), Fashion(flare.dataset())
    trainer = lightning.Trainer(
        max_epochs=1, devices=1, logger=flare.logger(), enable_checkpointing=False, enable_progress_bar=False
    )
    flare.patch(trainer)
    while flare.is_running():
        trainer.fit(module, data)


if __name__ == "__main__":
    main()
