"""Data-parallel training on Warpwright's kernels. PyTorch and NCCL exchange the gradients.

    torchrun --standalone --nproc-per-node gpu data_parallel.py

With more ranks than GPUs, or with WARPWRIGHT_DEVICE=emulator, Gloo takes the place of NCCL.
"""

import argparse
import os

import torch
from torch import distributed, nn

import warpwright.torch

CLASSES = 4


def join_the_others() -> torch.device:
    if os.environ.get("WARPWRIGHT_DEVICE") == "emulator":
        distributed.init_process_group("gloo")
        return torch.device("cpu")
    gpus = torch.cuda.device_count()
    device = torch.device("cuda", int(os.environ["LOCAL_RANK"]) % gpus)
    torch.cuda.set_device(device)
    distributed.init_process_group(
        "nccl" if int(os.environ["LOCAL_WORLD_SIZE"]) <= gpus else "gloo"
    )
    return device


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--batch", type=int, default=64, help="for each rank")
    parser.add_argument("--width", type=int, default=64, help="channels")
    options = parser.parse_args()
    device = join_the_others()

    # Every rank knows the classes' patterns, and then draws its own noisy copies of them.
    torch.manual_seed(0)
    patterns = torch.randn(CLASSES, 3, 6, 6, device=device)
    layers = nn.Conv2d(3, options.width, 3), nn.ReLU(), nn.Flatten()
    warpwright.torch.enable()
    model = nn.Sequential(*layers, nn.Linear(16 * options.width, CLASSES))
    replica = nn.parallel.DistributedDataParallel(model.to(device))
    optimizer = torch.optim.SGD(replica.parameters(), lr=0.05)
    torch.manual_seed(1 + distributed.get_rank())

    labels = torch.arange(options.batch, device=device) % CLASSES
    losses = []
    for _ in range(options.steps):
        images = patterns[labels] + 0.3 * torch.randn_like(patterns[labels])
        loss = nn.functional.cross_entropy(replica(images), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())

    checksum = sum(parameter.sum().item() for parameter in model.parameters())
    report = f"loss {losses[0]:.4f} to {losses[-1]:.4f}, weights {checksum:.6f}"
    print(f"rank {distributed.get_rank()}: {report}\n", end="")
    distributed.destroy_process_group()


if __name__ == "__main__":
    main()
