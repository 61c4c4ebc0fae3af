"""For torchrun: rank 2 is 6 s late for the first collective. Gloo lets all ranks share one GPU."""

import time

import torch
import torch.distributed as dist


def load_shard(rank):
    if rank == 2:
        time.sleep(6)
    return torch.ones(9, device="cuda")


dist.init_process_group("gloo")
shard = load_shard(dist.get_rank())
dist.all_reduce(shard)
if dist.get_rank() == 0:
    print("ready", shard[0].item(), flush=True)
dist.destroy_process_group()
