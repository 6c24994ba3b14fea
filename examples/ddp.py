"""Profile DistributedDataParallel on two processes: NCCL if there are two GPUs, otherwise Gloo on the CPU.

python examples/ddp.py logs/ddp
"""

import argparse
import tempfile
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.profiler import profile, record_function, schedule, tensorboard_trace_handler
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

WORLD_SIZE = 2
BATCH_SIZE, WIDTH = 256, 1024
WAIT_STEPS, WARMUP_STEPS, ACTIVE_STEPS = 3, 2, 5


def train(rank: int, out: str, store_uri: str) -> None:
    use_gpu = torch.cuda.device_count() >= WORLD_SIZE
    device = torch.device("cuda", rank) if use_gpu else torch.device("cpu")
    if use_gpu:
        torch.cuda.set_device(device)
    dist.init_process_group("nccl" if use_gpu else "gloo", init_method=store_uri, rank=rank, world_size=WORLD_SIZE)

    torch.manual_seed(0)
    rows = WORLD_SIZE * BATCH_SIZE * (WAIT_STEPS + WARMUP_STEPS + ACTIVE_STEPS)
    dataset = TensorDataset(torch.randn(rows, WIDTH), torch.randint(10, (rows,)))
    loader = DataLoader(dataset, BATCH_SIZE, sampler=DistributedSampler(dataset))
    blocks = [nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.ReLU()) for _ in range(4)]
    # Small buckets let the first all-reduce start while the backward pass is still running.
    model = DistributedDataParallel(nn.Sequential(*blocks, nn.Linear(WIDTH, 10)).to(device), bucket_cap_mb=4)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)

    with profile(
        schedule=schedule(wait=WAIT_STEPS, warmup=WARMUP_STEPS, active=ACTIVE_STEPS, repeat=1),
        on_trace_ready=tensorboard_trace_handler(out, worker_name=f"rank{rank}", use_gzip=True),
        record_shapes=True,
    ) as profiler:
        for features, labels in loader:
            with record_function("forward"):
                loss = nn.functional.cross_entropy(model(features.to(device)), labels.to(device))
            with record_function("backward"):
                loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            profiler.step()
    dist.destroy_process_group()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", help="folder for the traces")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        torch.multiprocessing.spawn(train, (args.out, Path(scratch, "store").as_uri()), nprocs=WORLD_SIZE)
