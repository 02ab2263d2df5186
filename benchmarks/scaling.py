"""Memory over 200 rounds, and a round's cost with 1,000 clients. Both under Guard, in process."""

import argparse
from tempfile import TemporaryDirectory

import psutil
import torch
from timing import MB, interleaved

from fedlm_guard.config import Config
from fedlm_guard.engines.inline import local_grid, new_run_id
from fedlm_guard.server import Server

# With almost no training, so that whatever grows stands out.
SETTINGS = {"run.rounds": 200, "data.rows-per-client": 4, "data.test-rows": 20, "train.epochs": 1}


def one_round(clients: int, folder: str):
    config = Config.from_flat(SETTINGS | {"federation.clients": clients, "run.output": folder})
    server = Server(config, local_grid(config, run_id := new_run_id()), run_id)
    server.begin()
    return lambda: (server.train_round(), server.save())


def main(args: argparse.Namespace) -> None:
    torch.set_num_threads(1)
    with TemporaryDirectory() as home:
        play, memory = one_round(100, f"{home}/long"), {}
        for number in range(1, 201):
            play()
            memory[number] = psutil.Process().memory_info().rss / MB
        print("\nmemory, MB:", ", ".join(f"round {n}: {memory[n]:.0f}" for n in (25, 50, 100, 200)))
        seconds = {}
        for clients in (100, 1000):  # in turn, since a process caches one corpus
            seconds |= interleaved({clients: one_round(clients, f"{home}/{clients}")}, 25)
    print(", ".join(f"a round of {n} clients: {took:.3f} s" for n, took in seconds.items()))
    print(f"{seconds[1000] / seconds[100]:.2f} times as long", flush=True)
