"""Calls and tokens a turn with the default spec, on five sessions of LoCoMo: the quick part of benchmarks.peers."""

import argparse
from pathlib import Path

from benchmarks.peers import workloads
from benchmarks.peers.libraries import AFTERWORD
from benchmarks.peers.measuring import started


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="a folder that holds locomo/locomo*.json")
    parser.add_argument("--sample", default="conv-26")
    arguments = parser.parse_args()
    sessions, warm_up = (make(arguments.data, arguments.sample) for make in (workloads.chat, workloads.warm_up))
    with started("afterword") as library:
        for name, way in (("batched", workloads.batched), ("a call after every turn", workloads.every_turn)):
            run = library.measure(AFTERWORD, way(sessions), warm_up)
            print(
                f"{name}: {run['turns']} turns, {run['calls']} calls, {run['input_tokens']:.1f} input and "
                f"{run['output_tokens']:.1f} output tokens a turn, {run['kept']} of {run['told']} items and facts kept"
            )


if __name__ == "__main__":
    main()
