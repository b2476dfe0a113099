"""Tokens, CPU and read time of Afterword, LangMem, Mem0, Agno and Upsonic, against one scripted provider."""

import argparse
import json
import platform
import statistics
import sys
from pathlib import Path

from benchmarks.peers import tables, workloads
from benchmarks.peers.libraries import AFTERWORD, REQUIREMENTS, VARIANTS, python_for
from benchmarks.peers.measuring import BUDGET, Failed, started
from benchmarks.peers.workloads import batched, every_turn, once_a_session, paced, sampled

WORKLOADS = ("chat", "code", "long", "paced")


def cases(name, variant):
    """Yields (workload, conversation, the way it is handed over)."""
    ways = [batched, once_a_session] if name == "afterword" else [once_a_session]
    if name == "afterword" and variant != AFTERWORD:  # it differs only in CPU
        yield from (("chat", "chat", way) for way in ways)
        return
    yield from ((workload, workload, way) for workload in ("chat", "code") for way in [*ways, every_turn])
    yield "long", "long", sampled
    if name == "afterword":
        yield from (("paced", conversation, paced) for conversation in ("chat", "long"))


def rows(name, arguments):
    chat, long = (make(arguments.data, arguments.sample) for make in (workloads.chat, workloads.long_session))
    conversations = {"chat": chat, "code": workloads.with_code(chat), "long": long}
    warm_up = workloads.warm_up(arguments.data, arguments.sample)
    wanted = [(v, *case) for v in VARIANTS[name] for case in cases(name, v) if case[0] in arguments.workloads]
    if not wanted:
        return
    with started(name, python_for(name, arguments.envs)) as library:
        for variant, workload, conversation, way in wanted:
            mode, steps = way.__name__.replace("_", " "), way(conversations[conversation])
            print(f"{variant.label} ({', '.join(variant.keeps)}): {conversation}, {mode}", file=sys.stderr)
            at_rest = (workload, way) == ("chat", every_turn)  # the state that a running agent leaves
            count = arguments.runs if way in (batched, once_a_session) else 1
            runs = [library.measure(variant, steps, warm_up, at_rest, arguments.budget) for _ in range(count)]
            row = {"system": variant.label, "keeps": variant.keeps, "workload": workload, "mode": mode}
            row["conversation"] = conversation
            if None in runs:
                yield row | {"stopped_after": arguments.budget}
                continue
            each = [run.pop("cpu_ms") for run in runs]
            cpu = {"cpu_ms": statistics.median(each), "cpu_ms_runs": each}
            yield row | runs[0] | ({} if way in (paced, sampled) else cpu)  # those two skip time or calls


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.peers", description=__doc__)
    add = parser.add_argument
    add("--data", type=Path, required=True, help="a folder that holds locomo/locomo*.json")
    add("--sample", default="conv-26")
    add("--envs", type=Path, default=Path.home() / ".cache/afterword-peers", help="where the peers are installed")
    add("--only", nargs="+", choices=VARIANTS, default=list(VARIANTS))
    add("--workloads", nargs="+", choices=WORKLOADS, default=WORKLOADS)
    add("--runs", type=int, default=3, help="of each batched case; the others make many calls, and run once")
    add("--budget", type=int, default=BUDGET, help="seconds after which a run is stopped")
    add("--output", type=Path, help="a file for the results as JSON, with the tokens of every call")
    arguments = parser.parse_args()
    if min(arguments.runs, arguments.budget) < 1:
        parser.error("--runs and --budget must be 1 or more")
    try:
        found = [row for name in arguments.only for row in rows(name, arguments)]
    except Failed as failure:
        sys.exit(str(failure))
    print(tables.markdown(found))
    if arguments.output:
        pins = [REQUIREMENTS[name][0] for name in arguments.only if name in REQUIREMENTS]
        about = {"sample": arguments.sample, "python": platform.python_version(), "peers": pins}
        arguments.output.write_text(json.dumps(about | {"rows": found}, indent=1))


if __name__ == "__main__":
    main()
