"""Sending cases through a real worker, in a store that is thrown away. Each is a tenant, so its usage is its own."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from afterword import DigestFailed, Memory
from afterword.messages import Message
from afterword_worker.evaluation.cases import Case
from afterword_worker.evaluation.scoring import Result, Stored, mark, total
from afterword_worker.worker import Worker

_USER = _SESSION = "eval"
_STUCK_SECONDS = 30  # of one cause holding up the work, with no call in flight
Cuts = Callable[[list[int]], list[int]]  # of the places where later turns start, those where a new batch does


def whole(_starts: list[int]) -> list[int]:
    return []


def each_turn(starts: list[int]) -> list[int]:
    return starts


def run(
    cases: Sequence[Case],
    spec: str,
    given: dict[str, Any],
    *,
    cuts: Cuts,
    at_once: int,
    done: Callable[[Result], None],
) -> None:
    """`given` are arguments of `Worker`."""
    with TemporaryDirectory(prefix="afterword-") as folder:
        # An empty Redis URL keeps the installation's own queue out of this.
        store: dict[str, Any] = {
            "database_url": f"sqlite:///{Path(folder, 'eval.db')}",
            "redis_url": "",
            "embedder": "none",
        }
        with Worker(**store, **given), Memory(**store, spec=spec) as memory:
            waiting, running = list(reversed(cases)), list[_Trial]()
            while waiting or running:
                while waiting and len(running) < at_once:
                    running.append(_Trial(memory, waiting.pop(), cuts))
                for trial in list(running):
                    if result := trial.step():
                        running.remove(trial)
                        done(result)
                quiet = min((time.monotonic() - trial.sent for trial in running), default=0)
                time.sleep(min(0.02 + quiet / 20, 0.5))  # a local model needs the CPU that asking takes


class _Trial:
    def __init__(self, memory: Memory, case: Case, cuts: Cuts) -> None:
        self.memory, self.case = memory.for_tenant(case.digest), case
        starts = [place for place, message in enumerate(case.messages) if message.role == "user"][1:]
        self.turns = len(starts) + 1
        self.cuts = [0, *cuts(starts), len(case.messages)]
        self.started = self.sent = self.moved = time.monotonic()

    def step(self) -> Result | None:
        """Raises if the model cannot be used at all, which is no verdict on this case."""
        state = self.memory.status()
        if not state.delays or any(worker["in_flight"] for worker in state.workers if not worker["paused"]):
            self.moved = time.monotonic()
        elif time.monotonic() - self.moved > _STUCK_SECONDS:
            raise DigestFailed(f"{state.delays[0]['cause']}. What has finished is kept; run the command again")
        if state.pending:
            return None
        if len(self.cuts) > 1:
            start = self.cuts.pop(0)
            part = [_numbered(self.case.messages[place], place) for place in range(start, self.cuts[0])]
            self.memory.enqueue(part, _USER, _SESSION, turn_id=str(start), final=True)
            self.sent = time.monotonic()
            return None
        said = {
            (entry.field, str(entry.value)): entry.message_id
            for entry in self.memory.history(_USER)
            if not entry.reason
        }
        stored = [
            Stored(value.field, value.value, value.quote, float(said.get((value.field, str(value.value))) or "inf"))
            for value in self.memory.explain(_USER).values
        ]
        usage = {
            key: total([row[key] for row in state.usage]) for key in ("calls", "input_tokens", "output_tokens", "cost")
        }
        return Result(
            self.case.id,
            self.case.digest,
            mark(self.case, stored),
            self.memory.load(_USER, _SESSION).summary,
            [item.text for item in self.memory.memories(_USER, limit=1000).items],
            self.turns,
            seconds=round(time.monotonic() - self.started, 3),
            error=next((failure["error"] for failure in state.failures), None),
            **usage,
        )


def _numbered(message: Message, place: int) -> dict[str, Any]:
    return message.body | {"id": str(place), "at": message.at}
