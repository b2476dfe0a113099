"""Drives one library, in its own environment, so it needs only the standard library.

It imports the library once, then forks for each job that standard input names: no run inherits another's caches.
"""

import gc
import json
import multiprocessing
import os
import resource
import signal
import socket
import statistics
import sys
import time
from importlib import import_module
from pathlib import Path
from urllib.request import urlopen

USER, READS, IDLE_SECONDS = "user", 100, 1
refused = []


def guarded(function, host_of):
    def call(*arguments, **options):
        if (host := host_of(*arguments, **options)) not in ("127.0.0.1", b"127.0.0.1"):
            refused.append(host)
            raise PermissionError(f"the benchmark reaches only its own provider, not {host}")
        return function(*arguments, **options)

    return call


def stay_on_loopback():
    """Telemetry is switched off. Should a release try all the same, it is stopped here and the run fails.

    Not an audit hook, which would cost CPU at every `id` and `open`.
    """
    socket.getaddrinfo = guarded(socket.getaddrinfo, lambda host, *_, **__: host)
    socket.socket.connect = guarded(socket.socket.connect, lambda _, address: address[0])


def cpu_seconds():
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def play(system, user, steps):
    """Returns the time at which each step began."""
    began = []
    for step in steps:
        began.append(time.monotonic())
        system.add(user, f"{user}-{step['session']}", step["messages"])
        if step["settle"]:
            system.settle(user)
        if step["wait"]:
            system.wait(user, step["wait"])
    return began


def read_ms(system, session):
    times = []
    for _ in range(READS):
        start = time.perf_counter()
        system.read(USER, session)
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1000


def run(library, folder):
    job = json.loads((folder / "job.json").read_bytes())
    os.environ["OPENAI_BASE_URL"] = job["url"]
    signal.alarm(job["budget"])
    system = library.System(job["url"], folder, **job["options"])
    play(system, "warm-up", job["warm_up"])
    urlopen(f"{job['url']}/begin", b"{}").close()
    gc.collect()  # so that no run pays for the imports' garbage, or for copying the pages that it shares
    imported, start = set(sys.modules), cpu_seconds()
    result = {"began": play(system, USER, job["steps"]), "cpu_seconds": cpu_seconds() - start}
    result["late_imports"] = sorted(set(sys.modules) - imported)
    session = f"{USER}-{job['steps'][-1]['session']}"
    result["stored"] = system.stored(USER, session)
    if job["at_rest"]:
        result |= {"read_ms": read_ms(system, session), "read_new_ms": read_ms(system, "new")}
        start = cpu_seconds()
        time.sleep(IDLE_SECONDS)
        result["idle_ms"] = (cpu_seconds() - start) * 1000 / IDLE_SECONDS
    system.close()
    assert not refused, f"it tried to reach {refused}"
    (folder / "result.json").write_text(json.dumps(result))


def main():
    stay_on_loopback()
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # some libraries print
    library = import_module(f"benchmarks.peers.systems.{sys.argv[1]}")
    for line in sys.stdin:
        child = multiprocessing.get_context("fork").Process(target=run, args=(library, Path(line.strip())))
        child.start()
        child.join()
        print(child.exitcode, file=answers, flush=True)


if __name__ == "__main__":
    main()
