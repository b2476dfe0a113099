"""Real servers on loopback, each in a folder of its own. The tests and the benchmarks share them."""

import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import uuid
from contextlib import suppress
from pathlib import Path

import psycopg
import redis


class Missing(Exception):
    """A program is not installed."""


def free_port():
    """From below the range of outgoing connections, so that none takes it while its server restarts."""
    while True:
        with suppress(OSError), socket.socket() as listener:
            listener.bind(("127.0.0.1", port := 10_000 + secrets.randbelow(22_000)))
            return port


def wait_for(condition, seconds=30, what="the condition"):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s for {what}")
        time.sleep(0.02)
    return result


def program(name):
    folders = [*map(str, sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)), "/usr/sbin"]
    if found := shutil.which(name, path=os.pathsep.join([os.environ["PATH"], *folders])):
        return Path(found).resolve() if name == "initdb" else Path(found)
    raise Missing(f"{name} is not installed")


class Server:
    stop_signal = signal.SIGTERM

    def __init__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="afterword-"))
        self.port = free_port()
        self.process = None
        self.as_user = {}

    def drop_root(self):
        """PostgreSQL and PgBouncer refuse to run as root."""
        if os.geteuid() == 0:
            shutil.chown(self.folder, "nobody")
            self.as_user = {"user": "nobody"}

    def start(self):
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen(self.command(), stdout=log, stderr=log, cwd=self.folder, **self.as_user)
        wait_for(self._is_up, 60, type(self).__name__)
        return self

    def _is_up(self):
        assert self.process.poll() is None, (self.folder / "log").read_text()
        try:
            self.ping()
        except (OSError, psycopg.OperationalError, redis.RedisError):
            return False
        return True

    def ping(self):
        socket.create_connection(("127.0.0.1", self.port), 1).close()

    def stop(self):
        if self.process and self.process.poll() is None:
            self.process.send_signal(self.stop_signal)
            self.process.wait(60)

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder, ignore_errors=True)


class Postgres(Server):
    stop_signal = signal.SIGQUIT  # no clean shutdown: the next start recovers as after a crash

    @staticmethod
    def programs():
        return program("initdb").parent

    def __init__(self, durable=False):
        self.bin = self.programs()
        super().__init__()
        self.durable = durable
        self.drop_root()
        options = ["-D", "data", "-U", "afterword", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync"]
        subprocess.run(
            [self.bin / "initdb", *options], check=True, capture_output=True, cwd=self.folder, **self.as_user
        )

    def command(self):
        options = ["-D", "data", "-p", str(self.port), "-h", "127.0.0.1", "-k", str(self.folder)]
        return [self.bin / "postgres", *options, *([] if self.durable else ["-F"])]

    def url(self, name="postgres"):
        return f"postgresql://afterword@127.0.0.1:{self.port}/{name}"

    def ping(self):
        psycopg.connect(self.url(), connect_timeout=2).close()

    def new_database(self):
        name = f"t{uuid.uuid4().hex}"
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)


class PostgresWithVectors(Postgres):
    """PGVECTOR_BIN is the folder of the programs of a PostgreSQL that has pgvector."""

    @staticmethod
    def programs():
        if not (folder := os.environ.get("PGVECTOR_BIN")):
            raise Missing("PGVECTOR_BIN is not set")
        return Path(folder)


class PgBouncer(Server):
    def __init__(self, postgres):
        self.path = program("pgbouncer")
        super().__init__()
        self.drop_root()
        self.postgres = postgres
        (self.folder / "users").write_text('"afterword" ""\n')
        (self.folder / "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={postgres.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\n"
            "auth_type = trust\nauth_file = users\npool_mode = transaction\ndefault_pool_size = 3\n"
            "server_round_robin = 1\n"
        )

    stop_signal = signal.SIGKILL

    def command(self):
        return [self.path, "pgbouncer.ini"]

    def new_database(self):
        return self.postgres.new_database().replace(f":{self.postgres.port}/", f":{self.port}/")


class Redis(Server):
    stop_signal = signal.SIGKILL

    def __init__(self, *options):
        self.path = program("redis-server")
        super().__init__()
        self.options = options
        self.url = f"redis://127.0.0.1:{self.port}/0"

    def command(self):
        return [self.path, "--port", str(self.port), "--bind", "127.0.0.1", "--save", "", *self.options]

    def client(self):
        return redis.Redis.from_url(self.url)
