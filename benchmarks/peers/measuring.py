"""One run of one library: the provider is in this process, and the library in another."""

import json
import signal
import subprocess
import sys
from bisect import bisect_right
from contextlib import contextmanager
from itertools import accumulate
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

from benchmarks.peers.libraries import environment
from benchmarks.peers.provider import Provider
from benchmarks.peers.script import Script

BUDGET = 120  # seconds for one run
# Afterword checks each proposal against the user's words, and refuses a few of the script's mechanical ones.
LEAST_KEPT = {"afterword": 0.95}


class Failed(Exception):
    pass


@contextmanager
def started(name, python=sys.executable):
    with TemporaryDirectory(prefix="afterword-peers-") as home, Path(home, "log").open("w") as log:
        command = [python, "-m", "benchmarks.peers.runner", name]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": log, "text": True}
        with subprocess.Popen(command, cwd=home, env=environment(name, home), **pipes) as process:
            yield Library(name, process, Path(home))


class Library:
    def __init__(self, name, process, home):
        self.name, self._process, self._home = name, process, home

    def measure(self, variant, steps, warm_up, at_rest=False, budget=BUDGET):
        """The figures of one run, or None if it was stopped at `budget`. `at_rest` adds reads and idle CPU."""
        folder, script = Path(mkdtemp(dir=self._home)), Script(self.name, steps)
        options = variant.options | ({"simulated_clock": True} if any(step["wait"] for step in steps) else {})
        with Provider(Script(self.name, warm_up), script) as provider:
            job = {"url": provider.url, "options": options, "warm_up": warm_up, "steps": steps}
            (folder / "job.json").write_text(json.dumps(job | {"at_rest": at_rest, "budget": budget}))
            print(folder, file=self._process.stdin, flush=True)
            code = self._process.stdout.readline().strip()
        if code == str(-signal.SIGALRM):
            return None
        if code != "0":
            raise Failed(f"{variant.label} failed:\n{(self._home / 'log').read_text()[-4000:]}")
        result = json.loads((folder / "result.json").read_bytes())
        kept = check(variant, script, result.pop("stored"), LEAST_KEPT.get(self.name, 1))
        if variant.embeds and len(provider.embedded) < len(script.lessons):
            raise Failed(f"{variant.label} embedded fewer texts than it has facts")
        if late := result.pop("late_imports"):
            print(f"  its CPU includes importing {late[0]}, which the warm-up did not reach", file=sys.stderr)
        began, reached = result.pop("began"), list(accumulate(step["turns"] for step in steps))
        calls = [{"turn": reached[bisect_right(began, call.pop("at")) - 1], **call} for call in provider.calls]
        totals = {
            "input_tokens": sum(call["input"] for call in calls),
            "output_tokens": sum(call["output"] for call in calls),
            "embedded_tokens": sum(provider.embedded),
            "cpu_ms": result.pop("cpu_seconds") * 1000,
        }
        counts = {"turns": reached[-1], "calls": len(calls)}
        return counts | {key: total / reached[-1] for key, total in totals.items()} | result | kept | {"each": calls}


def check(variant, script, stored, least):
    """A library that stored less than it was told would look cheap. Returns how much it was told, and kept."""
    if script.taught < len(script.lessons):
        raise Failed(f"{variant.label} never showed the model: {script.lessons[script.taught].said}")
    told = kept = 0
    for kind in variant.keeps:
        if kind == "summary":
            if not script.summary or stored[kind] != script.summary:
                raise Failed(f"{variant.label} did not store the last summary")
            continue
        wanted = {getattr(lesson, kind) for lesson in script.lessons}
        found = wanted.intersection(stored[kind] or ())
        if len(found) < least * len(wanted):
            raise Failed(f"{variant.label} stored {len(found)} of {len(wanted)} ({kind}); not {sorted(wanted - found)}")
        told, kept = told + len(wanted), kept + len(found)
    return {"told": told, "kept": kept}
