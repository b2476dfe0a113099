"""The server: as a process, and in this one."""

import os
import re
import subprocess
import sys
import tempfile
import threading
from contextlib import contextmanager
from pathlib import Path

from starlette.testclient import TestClient

from afterword.store import keys
from afterword_server.app import create_app
from afterword_server.running import listen, server_for
from tests.support.processes import COMMAND
from tests.support.servers import wait_for

_LISTENING = re.compile(r'"event": "listening", "url": "http://[^"]*:(\d+)"')
BROWSER = {"X-Afterword": "1"}


def new_key(memory, *rights, name="app", tenant="default", seconds=None):
    return memory._database.write(keys.create, "key", tenant, name, rights or ["admin"], seconds)[0]


def bearer(secret):
    return {"Authorization": f"Bearer {secret}"}


class Api:
    """Calls the routes by name, in whichever way the OpenAPI document says."""

    def __init__(self, memory):
        self.memory, self.app = memory, create_app(memory)
        self.http, self.admin = TestClient(self.app), new_key(memory)

    def __enter__(self):
        self.http.__enter__()
        return self

    def __exit__(self, *_):
        self.http.__exit__(None, None, None)

    def send(self, secret, name, /, **arguments):
        headers = bearer(secret) if isinstance(secret, str) else secret
        if name in ("me", "profile", "explain", "get", "entity", "neighbours", "history", "status", "export"):
            return self.http.get(f"/v1/{name}", params=arguments, headers=headers)
        return self.http.post(f"/v1/{name}", json=arguments, headers=headers)

    def status(self, secret, name, /, **arguments):
        return self.send(secret, name, **arguments).status_code

    def call(self, secret, name, /, **arguments):
        response = self.send(secret, name, **arguments)
        assert response.status_code == 200, response.text
        return response.json()

    def token(self, user_id, key=None, **options):
        return self.call(key or self.admin, "tokens", user_id=user_id, **options)["token"]


@contextmanager
def serving(memory):
    """On a thread of this process. Yields the address."""
    with listen("127.0.0.1", 0) as listener:
        url, server = f"http://127.0.0.1:{listener.getsockname()[1]}", server_for(create_app(memory))
        (thread := threading.Thread(target=server.run, args=[[listener]], daemon=True)).start()
        try:
            wait_for(lambda: server.started)
            yield url
        finally:
            server.should_exit = True
            thread.join()


class ServerProcess(subprocess.Popen):
    def __init__(self, *arguments, **variables):
        self._log = tempfile.NamedTemporaryFile()  # noqa: SIM115
        command = [*COMMAND, "serve", *([] if "PORT" in variables else ["--port", "0"]), *map(str, arguments)]
        super().__init__(command, env=os.environ | variables, stdout=self._log, stderr=self._log)

    @property
    def log(self):
        return Path(self._log.name).read_text()

    @property
    def url(self):
        wait_for(lambda: _LISTENING.search(self.log) or self.poll() is not None, 120)
        assert self.poll() is None, self.log
        return "http://127.0.0.1:" + _LISTENING.search(self.log)[1]

    def __exit__(self, *_):
        self.kill()
        self.wait()
        self._log.close()


def fuzz(url, secret, *options):
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    command = [
        sys.executable,
        "-m",
        "schemathesis.cli",
        "run",
        f"{url}/openapi.json",
        "--checks",
        checks,
        "--seed",
        "1",
    ]
    command += [
        "-H",
        f"Authorization: Bearer {secret}",
        "--generation-database",
        "none",
        "--suppress-health-check",
        "all",
    ]
    return subprocess.run([*command, *options], capture_output=True, text=True)
