"""`load` over HTTP on PostgreSQL: the time of one request, and how many one `afterword serve` answers a second."""

import argparse
import asyncio
import json
import os
import time
from urllib.parse import urlsplit

import psutil

from afterword import Memory
from benchmarks.filling import add_user, fill
from benchmarks.timing import spread, timed
from tests.support.http import ServerProcess, new_key
from tests.support.servers import Postgres


async def ask(url, request, seconds):
    """One kept-alive connection, as bare as can be, so that the cores are left to the server."""
    address = urlsplit(url)
    reader, writer = await asyncio.open_connection(address.hostname, address.port)
    times, until = [], time.perf_counter() + seconds
    while (started := time.perf_counter()) < until:
        writer.write(request)
        head = await reader.readuntil(b"\r\n\r\n")
        assert head.startswith(b"HTTP/1.1 200"), head
        await reader.readexactly(int(head.partition(b"content-length: ")[2].partition(b"\r")[0]))
        times.append((time.perf_counter() - started) * 1000)
    writer.close()
    return times


async def together(connections, *arguments):
    return [each for some in await asyncio.gather(*(ask(*arguments) for _ in range(connections))) for each in some]


def report(title, process, seconds, run):
    before = sum(process.cpu_times()[:2])
    times = list(run())
    cpu = (sum(process.cpu_times()[:2]) - before) * 1000 / len(times)
    print(f"  {title:<22}{spread(times)}, {len(times) / seconds:,.0f} a second, {cpu:.2f} ms of CPU each")


def directly(memory, session, seconds):
    until = time.perf_counter() + seconds
    while time.perf_counter() < until:
        yield timed(lambda: memory.load("ada", session))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=5, help="for each figure")
    parser.add_argument("--users", type=int, default=100_000, help="others in the database")
    options = parser.parse_args()
    with Postgres(durable=True) as postgres:
        os.environ.update(AFTERWORD_DATABASE_URL=postgres.url(), AFTERWORD_EMBEDDER="none")
        with Memory() as memory, ServerProcess("--no-worker") as server:
            add_user(memory, postgres.url(), "ada")
            fill(postgres.url(), options.users, messages_each=10)
            head = f"POST /v1/load HTTP/1.1\r\nHost: here\r\nAuthorization: Bearer {new_key(memory, 'read')}\r\n"
            for title, session in {"new session": "new", "with history": "s4"}.items():
                measure(title, memory, server, head, session, options.seconds)


def measure(title, memory, server, head, session, seconds):
    body = json.dumps({"user_id": "ada", "session_id": session})
    request = f"{head}Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()
    asyncio.run(together(8, server.url, request, 0.5))
    memory.load("ada", session)
    print(f"load, {title}")
    report("the client itself", psutil.Process(), seconds, lambda: directly(memory, session, seconds))
    for count in (1, 4, 32):
        report(
            f"HTTP, {count} at a time",
            psutil.Process(server.pid),
            seconds,
            lambda count=count: asyncio.run(together(count, server.url, request, seconds)),
        )


if __name__ == "__main__":
    main()
