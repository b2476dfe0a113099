import os
from contextlib import ExitStack
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from afterword import Memory
from afterword_worker import Worker
from tests.support import servers
from tests.support.chat import turn
from tests.support.provider import MODEL, Provider, reply

settings.register_profile(
    "quick", derandomize=True, max_examples=100, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


def unavailable(reason):
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


def started(kind, *arguments):
    try:
        return kind(*arguments)
    except servers.Missing as missing:
        return unavailable(str(missing))


@pytest.fixture(autouse=True)
def _clean_surroundings(tmp_path, monkeypatch):
    """No test sees the developer's settings or keys, or writes outside its own folder."""
    for name in list(os.environ):
        if name.startswith(("AFTERWORD_", "OPENAI_", "ANTHROPIC_")) or name in ("DATABASE_URL", "REDIS_URL", "DYNO"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("AFTERWORD_EMBEDDER", "none")  # the default one is a download
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def postgres():
    with started(servers.Postgres) as server:
        yield server


@pytest.fixture
def own_postgres():
    """For tests that stop it."""
    with started(servers.Postgres) as server:
        yield server


@pytest.fixture
def redis_server(monkeypatch):
    with started(servers.Redis) as server:
        monkeypatch.setenv("AFTERWORD_REDIS_URL", server.url)
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request, tmp_path, monkeypatch):
    url = f"sqlite:///{tmp_path}/test.db"
    if request.param == "postgresql":
        url = request.getfixturevalue("postgres").new_database()
    monkeypatch.setenv("AFTERWORD_DATABASE_URL", url)
    return url


only_sqlite = pytest.mark.parametrize("database", ["sqlite"], indirect=True)
only_postgresql = pytest.mark.parametrize("database", ["postgresql"], indirect=True)


@pytest.fixture
def provider(monkeypatch):
    with Provider() as scripted:
        monkeypatch.setenv("AFTERWORD_MODEL", MODEL)
        monkeypatch.setenv("AFTERWORD_API_BASE", scripted.url)
        yield scripted


@pytest.fixture
def memory(database):
    with Memory() as client:
        yield client


class App:
    """An application with an embedded worker and a scripted model."""

    def __init__(self, database, provider, stack):
        self.database, self.provider, self._stack = database, provider, stack
        self.memory = stack.enter_context(Memory())
        self.worker = None

    def start(self, toml=None, **options):
        self.stop()
        if toml is not None:
            Path("afterword.toml").write_text(toml)
            self.memory = self._stack.enter_context(Memory())
        self.worker = self._stack.enter_context(Worker(**options))
        return self

    def stop(self):
        if self.worker:
            self.worker.stop()

    def say(self, said, session="s1", who="ada", options=None, **parts):
        """Digest one turn, or the given messages, with the given reply. Returns the profile."""
        if not self.worker:
            self.start()
        self.provider.replies.append(reply(**parts))
        self.memory.enqueue(turn(said) if isinstance(said, str) else said, who, session, **options or {})
        self.memory.flush(who, timeout=30)
        return self.memory.load(who, spec=(options or {}).get("spec")).profile

    def dropped(self, who="ada"):
        return [(item.field, item.value, item.reason) for item in self.memory.explain(who).dropped]


@pytest.fixture
def app(database, provider):
    with ExitStack() as stack:
        yield App(database, provider, stack)


@pytest.fixture
def impatient(monkeypatch):
    """Every backoff a tenth as long."""
    monkeypatch.setattr("afterword_worker.faults.FIRST_BACKOFF", 0.05)
