"""The course of `afterword ingest`: store, estimate, digest or leave that to the workers, and report."""

import gc
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import click

from afterword import Estimate, Memory
from afterword.client.loading import Loader
from afterword.config import Settings
from afterword.errors import ConfigError, DigestFailed
from afterword.submission import Submission
from afterword.text import plural
from afterword_worker.cli.estimates import described
from afterword_worker.cli.output import echo_json
from afterword_worker.cli.progress import Tally, bar
from afterword_worker.cli.show import gather, present
from afterword_worker.files.sources import Sources
from afterword_worker.worker import Worker

_SHOWN_USERS = 5
_UNASKED_DOLLARS, _UNASKED_CALLS = 1, 1000
_LATER = "Or store the messages now, for a later `afterword worker`, with --no-digest."


class Ingestion:
    """`default_spec` is None if nothing is to be digested."""

    def __init__(self, memory: Memory, settings: Settings, tally: Tally, default_spec: dict[str, Any] | None) -> None:
        self.memory, self.settings, self.tally, self.default_spec = memory, settings, tally, default_spec
        self.loader = Loader(memory)
        self.worker: Worker | None = None
        self.check = cache(self.loader.check)
        self.served = {name for worker in memory.status("-").workers for name in worker["specs"]}
        self.sessions: dict[tuple[str, str], str] = {}  # the latest of each user and spec, if any is to be shown
        self.specs: set[str] = set()

    def store(self, records: Iterable[Submission], sources: Sources, *, as_json: bool) -> None:
        try:
            with _tuned():
                self.tally.follow(self.loader.store(self._noted(records)), sources)
        finally:
            if self.specs:
                click.echo(self.tally.summary(), err=as_json)

    def finish(self, *, asks: bool, as_json: bool) -> None:
        failure, estimates = None, self._estimates()
        for name, estimate in estimates.items():
            click.echo(f"To digest{f' for {name}' if len(estimates) > 1 else ''}: {described(estimate)}", err=as_json)
        waited = {key: session for key, session in self.sessions.items() if self._waits_for(key[1])}
        try:
            if self.worker and estimates and asks and _is_costly(estimates.values()) and not _agrees():
                waited = {}
            elif self.worker:
                _digest(self.worker, sum(estimate.messages for estimate in estimates.values()))
            for user_id, name in waited:
                if not self.worker or name not in self.worker.specs:
                    self.memory.flush(user_id, spec=name, timeout=None)
        except DigestFailed as error:
            failure = error
        shown = list(waited.items())[: None if as_json else _SHOWN_USERS]
        results = [gather(self.memory, user_id, session_id, name) for (user_id, name), session_id in shown]

        if as_json:
            state = {"errors": self.tally.errors, "pending": self.memory.status().pending, "estimates": estimates}
            echo_json(self.tally.counts | state | (results[0] if len(results) == 1 else {}) | {"users": results})
        elif not failure:
            for result in results:
                present(result)
            if len(waited) > len(results):
                click.echo(f"\n{plural(len(waited) - len(results), 'more profile')}: `afterword show USER` prints one.")
            if left := estimates.keys() - {name for _, name in waited} if not (self.worker and waited) else set():
                click.echo(
                    "The workers will digest them; `afterword status` shows how far they are."
                    if self.settings.redis_url or left <= self.served
                    else "They wait for a worker; `afterword worker --burst` digests them and exits."
                )
        if failure:
            raise failure

    def _noted(self, records: Iterable[Submission]) -> Iterator[Submission]:
        for given in records:
            if not self.specs:
                self._choose_worker(set(given.specs))
            self.specs.update(given.specs)
            if self.default_spec is not None:
                self.sessions |= {(given.user_id, name): given.session_id for name in given.specs}
            yield given

    def _choose_worker(self, wanted: set[str]) -> None:
        """At the first record, so that a missing model or schema is refused before anything is stored."""
        if self.default_spec is None:
            return
        if any(self.default_spec.values()) or not (self.settings.redis_url or wanted <= self.served):
            try:
                self.worker = Worker(**self.default_spec)
                if unserved := wanted - set(self.worker.specs):
                    raise ConfigError(
                        f"no model is set for the spec {min(unserved)!r}; give --model, or choose a --spec"
                    )
            except ConfigError as error:
                raise ConfigError(f"{error}\n{_LATER}") from None
            self.worker.publish()

    def _waits_for(self, spec: str) -> bool:
        is_ours = self.worker is not None and spec in self.worker.specs
        return is_ours or (spec in self.served and not self.settings.redis_url)

    def _estimates(self) -> dict[str, Estimate]:
        """A worker within this command finishes all pending work, whoever's it is."""
        ours = self.worker.specs if self.worker else []
        found: dict[str, Estimate] = {}
        for name in sorted({*ours, *self.specs}):
            if (estimate := self.loader.estimate(name, all_tenants=name in ours)).messages and name in ours:
                from afterword_worker.cli.preview import pricing

                estimate = self.loader.estimate(name, pricing(name, self.settings), all_tenants=True)
            found |= {name: estimate} if estimate.messages else {}
        return found


@contextmanager
def _tuned() -> Iterator[None]:
    thresholds, interval = gc.get_threshold(), sys.getswitchinterval()
    gc.set_threshold(200_000)  # parsed records hold no cycles, and searching them for one takes a tenth of the time
    sys.setswitchinterval(0.0005)  # the thread that holds users' locks waits this long after each round trip
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
        sys.setswitchinterval(interval)


def _is_costly(estimates: Iterable[Estimate]) -> bool:
    return any(e.calls > _UNASKED_CALLS or (e.cost or 0) > _UNASKED_DOLLARS for e in estimates)


def _agrees() -> bool:
    return click.confirm("Digest them now?", err=True)


def _digest(worker: Worker, total: int) -> None:
    if not total:
        return
    progress = bar()
    task = progress.add_task("Digesting", total=total, note="")

    def show(left: int) -> None:
        progress.update(task, completed=total - left, note=f"{max(total - left, 0):,} of {plural(total, 'message')}")

    try:  # the bar starts late, so that it does not draw over a download's
        worker.run(burst=True, on_ready=progress.start, progress=show)
    finally:
        progress.stop()
