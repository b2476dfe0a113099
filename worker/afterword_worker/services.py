"""What every part of a running worker shares."""

import asyncio
import os
import secrets
import socket
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Concatenate, ParamSpec, TypeVar

from sqlalchemy import Connection

from afterword.config import Settings
from afterword.store.database import Database
from afterword_worker.metrics import Metrics

A = ParamSpec("A")
R = TypeVar("R")


class Services:
    """The database is used from as many threads as it has connections, so no transaction waits on the event loop."""

    def __init__(self, settings: Settings, database: Database) -> None:
        self.settings, self.database = settings, database
        self.worker_id = f"{socket.gethostname()}-{os.getpid()}-{secrets.token_hex(2)}"
        self.metrics = Metrics()
        self._threads = ThreadPoolExecutor(max(settings.pool_size - 1, 1), thread_name_prefix="afterword-sql")
        self._heart = ThreadPoolExecutor(1, thread_name_prefix="afterword-heart")

    async def read(self, function: Callable[Concatenate[Connection, A], R], /, *args: A.args, **kwargs: A.kwargs) -> R:
        return await asyncio.wrap_future(self._threads.submit(partial(self.database.read, function, *args, **kwargs)))

    async def write(self, function: Callable[Concatenate[Connection, A], R], /, *args: A.args, **kwargs: A.kwargs) -> R:
        return await asyncio.wrap_future(self._threads.submit(partial(self.database.write, function, *args, **kwargs)))

    async def write_first(self, function: Callable[[Connection], None]) -> None:
        """For the heartbeat, which must not queue behind hundreds of commits."""
        await asyncio.wrap_future(self._heart.submit(self.database.write, function))

    def close(self) -> None:
        for threads in (self._threads, self._heart):
            threads.shutdown(wait=False, cancel_futures=True)
        self.database.close()
