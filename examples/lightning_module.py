"""Profile a Lightning run, whose trace names each hook and module.

pip install lightning
python examples/lightning_module.py logs/lightning
"""

import argparse

import lightning
import torch
from lightning.pytorch.profilers import PyTorchProfiler
from torch import nn
from torch.profiler import schedule, tensorboard_trace_handler
from torch.utils.data import DataLoader, TensorDataset


class Autoencoder(lightning.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.encoder = nn.Sequential(nn.Linear(784, 1024), nn.ReLU(), nn.Linear(1024, 64))
        self.decoder = nn.Sequential(nn.Linear(64, 1024), nn.ReLU(), nn.Linear(1024, 784))

    def training_step(self, batch: list[torch.Tensor]) -> torch.Tensor:
        (pixels,) = batch
        return nn.functional.mse_loss(self.decoder(self.encoder(pixels)), pixels)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), lr=1e-3)


def train(out: str) -> None:
    profiler = PyTorchProfiler(
        schedule=schedule(wait=2, warmup=2, active=5, repeat=1),
        on_trace_ready=tensorboard_trace_handler(out, worker_name="rank0", use_gzip=True),
        record_shapes=True,
    )
    trainer = lightning.Trainer(
        profiler=profiler, devices=1, max_epochs=1, logger=False, enable_checkpointing=False, enable_progress_bar=False
    )
    trainer.fit(Autoencoder(), DataLoader(TensorDataset(torch.rand(12 * 128, 784)), batch_size=128))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", help="folder for the trace")
    train(parser.parse_args().out)
