"""`load` comes before every answer of an agent, so it goes around FastAPI, which would add a third to its cost."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import partial

from pydantic import ValidationError
from starlette.responses import Response

from afterword_server.caller import Caller
from afterword_server.errors import answer
from afterword_server.routes.methods import arguments_of, given

PATH = "/v1/load"
_ARGUMENTS = arguments_of("load")


class Shortcut:
    """It has no more threads than there are connections, since others would only contend for the interpreter."""

    def __init__(self, threads: int) -> None:
        self._threads = ThreadPoolExecutor(threads, "afterword-load")

    async def load(self, caller: Caller, body: bytes) -> Response | None:
        """None leaves the request to the route: one that is to be refused, or that may wait for an embedder."""
        try:
            arguments = _ARGUMENTS.model_validate_json(body)
        except ValidationError:
            return None
        if arguments.query is not None or not caller.grant.has("read"):
            return None
        call = partial(caller.memory.load, **given(caller, arguments))
        return answer(await asyncio.get_running_loop().run_in_executor(self._threads, copy_context().run, call))
