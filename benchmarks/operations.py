"""Every public method through Memory, AsyncMemory, HTTP and the command line, for a usual and a tenfold user."""

import argparse
import asyncio
import inspect
import json
import os
import statistics
import subprocess
import sys
import tempfile
import urllib.request
from contextlib import ExitStack, chdir
from http.client import HTTPConnection
from itertools import count
from urllib.parse import urlencode, urlsplit

from afterword import AsyncMemory, Memory
from benchmarks.filling import SIZES, add_user, word
from benchmarks.operation_cases import CHANGES, EXPORT, NAMESPACE, READS, USER, USES_UP, cases
from benchmarks.timing import timed
from tests.support.http import ServerProcess, bearer, new_key
from tests.support.processes import COMMAND
from tests.support.servers import Postgres

TIMES = {READS: 31, CHANGES: 5, USES_UP: 3}
COMMAND_TIMES = 3


class Interfaces:
    """Each of the four methods readies a call and returns it, or None if that interface lacks the operation."""

    def __init__(self, stack):
        self.memory, self._awaited = stack.enter_context(Memory()), AsyncMemory()
        self._loop = stack.enter_context(asyncio.Runner()).get_loop()
        stack.callback(lambda: self._loop.run_until_complete(self._awaited.close()))
        self._url = stack.enter_context(ServerProcess("--no-worker")).url
        with urllib.request.urlopen(f"{self._url}/openapi.json") as document:
            self._routes = json.load(document)["paths"]
        self._connection = HTTPConnection(urlsplit(self._url).netloc)
        stack.callback(self._connection.close)
        self._key = None

    def restore(self):
        self.memory.erase_tenant()
        self.memory.import_file(EXPORT)
        self._key = None

    def sync(self, case, arguments):
        self.memory.specs()  # so that it is connected
        return lambda: getattr(self.memory, case.method)(**arguments)

    def awaited(self, case, arguments):
        if not inspect.iscoroutinefunction(method := getattr(self._awaited, case.method)):
            return None
        self._loop.run_until_complete(self._awaited.specs())
        return lambda: self._loop.run_until_complete(method(**arguments))

    def http(self, case, arguments):
        if (path := f"/v1/{case.method.replace('_', '-')}") not in self._routes:
            return None
        if not self._key:
            self._key = new_key(self.memory)
            self._connection.close()  # the server may have hung up meanwhile
            self._request("GET", "/v1/me")
        arguments.pop("to", None)
        if "get" in self._routes[path]:
            return lambda: self._request("GET", f"{path}?{urlencode(arguments)}")
        arguments |= {"tenant": self.memory.tenant} if case.method == "erase_tenant" else {}
        return lambda: self._request("POST", path, json.dumps(arguments).encode())

    def command(self, case, arguments):
        words = [part.format(**arguments) for part in case.command.split()]
        return (lambda: subprocess.run([*COMMAND, *words], check=True, capture_output=True)) if words else None

    def medians(self, case):
        """The store is afterwards as it was."""
        serial, found = count(), []
        for ready in (self.sync, self.awaited, self.http, self.command):
            samples, self._key = [], None
            for _ in range(COMMAND_TIMES if ready == self.command else TIMES[case.effect]):
                if not (call := ready(case, case.arguments(next(serial)))):
                    break
                samples.append(timed(call))
                if case.effect == USES_UP:
                    self.restore()
            found.append(statistics.median(samples) if samples else None)
        if case.effect == CHANGES:
            self.restore()
        return found

    def _request(self, verb, path, body=None):
        self._connection.request(verb, path, body, bearer(self._key) | {"Content-Type": "application/json"})
        answer = (response := self._connection.getresponse()).read()
        assert response.status == 200, answer


def prepare(memory, url, scale):
    """Beside the user, the tenant has 5 others with a name and a namespace with 5 texts, times `scale`."""
    memory.erase_tenant()
    add_user(memory, url, USER, scale)
    for number in range(5 * scale):
        memory.set(f"user{number}", "name", word(number))
        memory.remember(f"The {word(7000 + number)} office closes at six", namespace=NAMESPACE)
    memory.export(to=EXPORT)


def shown(milliseconds):
    return f"{milliseconds:,.{(milliseconds < 10) + (milliseconds < 1)}f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--database", choices=["sqlite", "postgresql"], default="sqlite")
    methods = sorted({case.method for case in cases(None, 1)})
    parser.add_argument("--only", nargs="+", choices=methods, default=methods, metavar="METHOD")
    options, rows = parser.parse_args(), {}
    with tempfile.TemporaryDirectory() as folder, chdir(folder), ExitStack() as stack:
        url = f"sqlite:///{folder}/operations.db"
        if options.database == "postgresql":
            url = stack.enter_context(Postgres(durable=True)).url()
        for name in [name for name in os.environ if name.startswith("AFTERWORD_")]:
            del os.environ[name]
        os.environ.update(AFTERWORD_DATABASE_URL=url, AFTERWORD_EMBEDDER="none")
        interfaces = Interfaces(stack)
        for scale in SIZES.values():
            prepare(interfaces.memory, url, scale)
            for case in cases(interfaces.memory, scale):
                if case.method in options.only:
                    rows.setdefault(case.title, []).append(interfaces.medians(case))
    print(f"Medians in ms on {options.database}, for the usual / the tenfold user, with no embedder.\n")
    print("| Operation | `Memory` | `AsyncMemory` | HTTP | Command |\n| --- | --- | --- | --- | --- |")
    for title, sizes in rows.items():
        method, comma, rest = title.partition(",")
        cells = ("" if None in pair else " / ".join(map(shown, pair)) for pair in zip(*sizes, strict=True))
        print(f"| `{method}`{comma}{rest} | {' | '.join(cells)} |")
    start = [sys.executable, "-c", code := "from afterword import Memory"]
    starts = [timed(lambda: subprocess.run(start, check=True)) for _ in range(5)]
    print(f"\n`{code}` takes {shown(statistics.median(starts))} ms with the interpreter's start.")


if __name__ == "__main__":
    main()
