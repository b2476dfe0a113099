"""The fault run in small, and a worker's memory over many jobs."""

import psutil
import pytest

from afterword import Memory
from benchmarks import faults
from tests.conftest import only_postgresql, unavailable
from tests.support import servers
from tests.support.chat import user
from tests.support.processes import WorkerProcess
from tests.support.provider import MODEL, Provider


@pytest.mark.parametrize(("without", "problem"), [(None, None), ("fencing", "repeated"), ("sweep", "lost")])
def test_every_message_is_applied_once_and_only_thanks_to_fencing_and_the_sweep(monkeypatch, without, problem):
    monkeypatch.setenv("PYTHONPATH", "")
    try:
        result = faults.run(turns=400, users=30, workers=2, rounds=1, without=without, patience=8 if without else 120)
    except servers.Missing as missing:
        unavailable(str(missing))

    assert problem in result["problems"] if without else result["problems"] == {}, result
    assert set(faults.FAULTS) <= set(result["faults"])


@only_postgresql
def test_a_workers_memory_levels_off(database):
    """`benchmarks.fleet` does the same over 10,000 jobs."""
    with (
        Provider(keep_calls=False) as provider,
        WorkerProcess(model=MODEL, api_base=provider.url, concurrency=20) as worker,
        Memory() as memory,
    ):
        sizes = []
        for quarter in range(4):
            for number in range(750):
                memory.enqueue(user(f"Hello {number}"), f"u{quarter}-{number}", "s1", final=True)
            memory.flush(timeout=500)
            sizes.append(psutil.Process(worker.pid).memory_info().rss / 2**20)

    assert provider.count == 3000
    assert sizes[3] - sizes[1] < 5, sizes
