"""The client's methods that need more from HTTP than their arguments: a header, pages, waiting, or less of a result."""

import asyncio
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any, TypeAlias

from fastapi import APIRouter, Header, Query, Request, Response
from pydantic import Field
from starlette.concurrency import iterate_in_threadpool, run_in_threadpool

from afterword import InvalidInput, Listing, Receipt, Removed
from afterword.store.changelog import Entry
from afterword.store.keys import digest
from afterword_server.access import Caller, needs
from afterword_server.errors import Error, answer
from afterword_server.routes.answers import Flushed, LiveWorker, Retried, TenantStatus
from afterword_server.routes.methods import Arguments, arguments_of, described, given, given_of_a_user
from afterword_server.streaming import streamed

router = APIRouter(prefix="/v1")

# mypy takes no value for a type, so it is told that these are Any.
if TYPE_CHECKING:
    Enqueue: TypeAlias = Any
    Retry: TypeAlias = Any
    Status: TypeAlias = Any
    Erase: TypeAlias = Any
    Export: TypeAlias = Any
else:
    Enqueue, Retry, Status, Erase, Export = map(arguments_of, ("enqueue", "retry", "status", "erase", "export"))


class Flush(Arguments):
    user_id: str | None = None
    session_id: str | None = None
    spec: str | None = None
    timeout: float = Field(default=25, ge=0, le=300)


class History(Arguments):
    user_id: str | None = None
    field: str | None = None
    id: str | None = None
    namespace: str | None = None
    spec: str | None = None
    limit: int = Field(default=100, ge=1, le=1000)
    cursor: str | None = None


class EraseTenant(Arguments):
    tenant: str = Field(description="The key's own, to confirm it.")
    scrub: bool = True


@router.post("/enqueue", response_model=Receipt, **described("enqueue", "`write`"))
async def enqueue(
    caller: Annotated[Caller, needs("write")],
    arguments: Enqueue,
    idempotency_key: Annotated[str | None, Header(description="The `turn_id`, if the body has none.")] = None,
) -> Response:
    values: dict[str, Any] = given(caller, arguments)
    key = idempotency_key and idempotency_key.encode("latin-1").decode(errors="backslashreplace")
    values |= {"turn_id": key} if arguments.turn_id is None else {}
    return answer(await run_in_threadpool(caller.memory.enqueue, **values))


@router.post(
    "/flush",
    response_model=Flushed,
    responses={409: {"model": Error, "description": "The time ran out, or messages were set aside. Nothing is lost."}},
    **described("flush", "`write`"),
)
async def flush(caller: Annotated[Caller, needs("write")], arguments: Flush) -> Response:
    async for pause in iterate_in_threadpool(caller.memory._flushing(*given(caller, arguments).values())):
        await asyncio.sleep(pause)  # and so it holds no thread
    return answer(Flushed(True))


@router.get("/history", response_model=Listing[Entry], **described("history", "`read`", True))
def history(caller: Annotated[Caller, needs("read", users=True)], arguments: Annotated[History, Query()]) -> Response:
    return answer(caller.memory._history(**given_of_a_user(caller, arguments)))


@router.get("/status", response_model=TenantStatus, **described("status", "`admin`"))
def status(caller: Annotated[Caller, needs("admin")], arguments: Annotated[Status, Query()]) -> Response:
    state = caller.memory.status(**given(caller, arguments))
    workers: list[Any] = [
        LiveWorker(digest(own["id"])[:8], own["specs"], sorted({p["model"] for p in own["paused"]}), [*own["outages"]])
        for own in state.workers
    ]
    return answer(replace(state, workers=workers))


@router.post("/retry", response_model=Retried, **described("retry", "`admin`"))
def retry(caller: Annotated[Caller, needs("admin")], arguments: Retry) -> Response:
    return answer(Retried(caller.memory.retry(**given(caller, arguments))))


@router.get(
    "/export",
    response_class=Response,
    responses={200: {"content": {"application/x-ndjson": {}}, "description": "JSON Lines; the last has a checksum."}},
    name="export",
)
async def export(
    caller: Annotated[Caller, needs("read", users=True, agents=False)],
    arguments: Annotated[Export, Query()],
    request: Request,
) -> Response:
    """A user, which takes the right `read` or that user's own token; or with `admin` the whole tenant."""
    if (user_id := given(caller, arguments)["user_id"]) is None:
        caller.require("admin")
    return await streamed(lambda file: caller.memory.export(user_id, to=file), request.app.state.exports)


@router.post("/erase", response_model=Removed, **described("erase", "`write`", True))
def erase(caller: Annotated[Caller, needs("write", users=True)], arguments: Erase, request: Request) -> Response:
    try:
        return answer(caller.memory.erase(**given(caller, arguments)))
    finally:
        request.app.state.callers.look_again()


@router.post("/erase-tenant", response_model=Removed, **described("erase_tenant", "`admin`"))
def erase_tenant(caller: Annotated[Caller, needs("admin")], arguments: EraseTenant, request: Request) -> Response:
    if arguments.tenant != caller.tenant:
        raise InvalidInput(f"this would erase the tenant {caller.tenant!r} and its keys; to confirm, give it as tenant")
    try:
        return answer(caller.memory.erase_tenant(scrub=arguments.scrub))
    finally:
        request.app.state.callers.look_again()
