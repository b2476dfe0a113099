"""What concerns many users, or all that is stored of one: status, replays, rebuilds, erasure, export and import."""

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import mkstemp
from typing import TextIO

from afterword.client.base import Base, unremoved
from afterword.errors import ConfigError, InvalidInput, StoreUnavailable
from afterword.messages import read_id
from afterword.store import backlog, door, erasure, rebuilding, rejects, restoring, transfer
from afterword.store.forgetting import Removed
from afterword.store.owners import Space
from afterword.store.profiles import Profile
from afterword.store.rebuilding import Estimate
from afterword.store.status import Status, status
from afterword.wakeup import Wakeups


class Operations(Base):
    def status(self, user_id: str | None = None, *, spec: str | None = None, all_tenants: bool = False) -> Status:
        return self._database.read(status, self._scope(user_id, None, spec, all_tenants))

    def retry(self, user_id: str | None = None, *, spec: str | None = None, all_tenants: bool = False) -> int:
        """Make what was set aside pending again. Returns the number of messages."""
        scope = self._scope(user_id, None, spec, all_tenants)
        count = sum(
            self._database.write(backlog.retry, failed, self._published(failed.spec))
            for failed in self._database.read(backlog.failed_sessions, scope)
        )
        for job in self._database.read(rejects.listed, scope.tenant, scope.user_id) if spec is None else ():
            count += self._database.write(door.readmit, job.job_id, job.payload, self._assumed).stored
        self._wake()
        return count

    def rebuild(self, user_id: str | None = None, *, spec: str | None = None, dry_run: bool = False) -> Estimate:
        """Have workers digest a user's stored conversations again, or the tenant's. `dry_run` only estimates."""
        published, scope = self._published(spec), self._scope(user_id, None, None)
        if not published.learns:
            raise ConfigError(f"the spec {published.name!r} keeps nothing but history")
        estimate, owners = self._database.at_length(lambda c: rebuilding.estimate(c, scope, published), write=False)
        for owner in () if dry_run else owners:
            self._database.write(rebuilding.start, Profile(owner, published), self.tenant)
        self._wake()
        return replace(estimate, started=not dry_run)

    @unremoved
    def erase(self, user_id: str, *, scrub: bool = True) -> Removed:
        """Remove a user from every table and from Redis. `scrub` also rewrites a SQLite file, which takes time."""
        user_id = read_id(user_id, "user_id")
        counts = self._database.at_length(lambda c: erasure.erase_user(c, self.tenant, user_id), write=True)
        return self._erased(counts, user_id, scrub)

    @unremoved
    def erase_tenant(self, *, scrub: bool = True) -> Removed:
        """Remove this client's whole tenant."""
        self._database.write(erasure.mark, self.tenant, None)
        counts = Counter[str]()
        while some := +self._database.at_length(lambda c: erasure.erase_some_of(c, self.tenant), write=True):
            counts += some
        return self._erased(counts, None, scrub)

    @unremoved
    def erase_namespace(self, namespace: str, *, scrub: bool = True) -> Removed:
        """Remove all that is shared in a namespace, or with "" by the whole tenant."""
        space = Space(self.tenant, None, namespace if namespace == "" else read_id(namespace, "namespace"))
        counts = self._database.at_length(lambda c: erasure.erase_namespace(c, space), write=True)
        self._scrub(scrub)
        return Removed(dict(counts))

    def export(
        self, user_id: str | None = None, *, to: str | os.PathLike[str] | TextIO, all_tenants: bool = False
    ) -> dict[str, int]:
        """Write a user, the tenant or everything as JSON Lines. A path is replaced only by a whole export."""
        scope = self._scope(user_id, None, None, all_tenants)
        if not isinstance(to, str | os.PathLike):
            return dict(self._database.at_length(lambda c: transfer.export(c, scope, to.write), write=False))
        try:
            with _replacing(Path(to)) as file:
                return self.export(user_id, to=file, all_tenants=all_tenants)
        except OSError as error:
            raise InvalidInput(f"cannot write {to}: {error.strerror}") from None

    def import_file(self, path: str | os.PathLike[str], *, all_tenants: bool = False) -> dict[str, int]:
        """Add an export's users to this tenant, or with `all_tenants` each to their own: all of them or none."""
        restoring.verify(Path(path))
        tenant = None if all_tenants else self.tenant
        counts = self._database.at_length(lambda c: restoring.restore(c, Path(path), tenant), write=True)
        self._wake()
        return dict(counts)

    def _erased(self, counts: Counter[str], user_id: str | None, scrub: bool) -> Removed:
        def is_theirs(payload: str) -> bool:
            tenant, sender = door.sender(payload)
            return tenant == self.tenant and user_id in (None, sender)

        jobs: int | None = 0
        if url := self._settings.redis_url:  # with more patience than a wake-up has
            with closing(Wakeups(url, self._settings.queue_prefix, self._settings.database_timeout_seconds)) as queue:
                jobs = queue.remove_jobs(is_theirs)
        self._scrub(scrub)
        if jobs is None:
            raise StoreUnavailable("the rows are deleted, but Redis did not answer, so it may hold jobs; erase again")
        return Removed(dict(counts + Counter(redis_jobs=jobs)))

    def _scrub(self, wanted: bool) -> None:
        if wanted and not self._database.scrub(rewrite=True):
            raise StoreUnavailable(
                "the rows are deleted, but a reader kept the SQLite log from being emptied; erase again"
            )


@contextmanager
def _replacing(path: Path) -> Iterator[TextIO]:
    """A file that takes the place of `path` once it is whole. A pipe or a device is written to as it is."""
    if path.exists() and not path.is_file():
        with path.open("w", encoding="utf-8", newline="\n") as file:
            yield file
        return
    path = path.resolve()
    descriptor, name = mkstemp(dir=path.parent)
    try:
        with os.fdopen(descriptor, "w", encoding="utf-8", newline="\n") as file:
            yield file
        Path(name).replace(path)
    finally:
        Path(name).unlink(missing_ok=True)
