"""Tokens, and a browser's sign-in."""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import Annotated, Literal

from fastapi import APIRouter, Request, Response
from pydantic import Field
from starlette.concurrency import run_in_threadpool

from afterword import InvalidInput
from afterword.client.base import read_namespaces
from afterword.messages import local_time, read_id
from afterword.store import keys
from afterword_server.access import Caller, needs
from afterword_server.callers import COOKIE, Callers, check_site
from afterword_server.errors import answer
from afterword_server.routes.methods import Arguments

router = APIRouter(prefix="/v1")


class TokenArguments(Arguments):
    user_id: str
    seconds: int = Field(default=900, ge=1, le=86400)
    rights: list[Literal["read", "write"]] | None = Field(default=None, description="By default, those of the key.")
    agent_id: str | None = Field(default=None, description="Makes it an agent's token, as an MCP client needs.")
    namespaces: list[str] = Field(default=[], description="What an agent reads beside the tenant's shared memory.")


class SignInArguments(Arguments):
    secret: str = Field(max_length=200, description="A key, a token, or the secret of a one-time link.")


@dataclass(frozen=True)
class Token:
    token: str
    rights: list[str]
    expires_at: datetime


@dataclass(frozen=True)
class Me:
    """`name` is the author of the caller's changes. `user_id` is null for an application's key."""

    tenant: str
    name: str
    rights: list[str]
    user_id: str | None
    agent_id: str | None
    namespaces: list[str]
    expires_at: datetime | None


@dataclass(frozen=True)
class SignedOut:
    signed_out: bool


@router.post("/tokens", response_model=Token)
def tokens(caller: Annotated[Caller, needs(None)], arguments: TokenArguments) -> Response:
    """A short-lived token for one user's memory. It has no right that the key lacks, and dies with the key."""
    usual = [right for right in ("read", "write") if caller.grant.has(right)] or ["read"]
    rights, agent = keys.read_rights(usual if arguments.rights is None else arguments.rights), arguments.agent_id
    for right in rights:
        caller.require(right)
    if agent is None and arguments.namespaces:
        raise InvalidInput("an end user's token opens no shared memory; for an agent's, give agent_id")
    grant = replace(
        caller.grant,
        kind="token",
        rights=rights,
        user_id=read_id(arguments.user_id, "user_id"),
        agent_id=None if agent is None else read_id(agent, "agent_id"),
        namespaces=[] if agent is None else read_namespaces(arguments.namespaces),
    )
    secret, made = caller.memory._database.write(keys.issue, grant, arguments.seconds)
    return answer(Token(secret, rights, local_time(made.expires_at or 0)))


@router.get("/me", response_model=Me)
async def me(caller: Annotated[Caller, needs(None, users=True, agents=True)]) -> Response:
    """Who is calling."""
    own = caller.grant
    ends = None if own.expires_at is None else local_time(own.expires_at)
    return answer(Me(own.tenant, caller.author, own.rights, own.user_id, own.agent_id, own.namespaces, ends))


@router.post("/sign-in", response_model=Me, openapi_extra={"security": [{"header": []}]})
async def sign_in(arguments: SignInArguments, request: Request) -> Response:
    """Sets a cookie that stands for the secret for twelve hours at most."""
    check_site(request.headers)
    callers: Callers = request.app.state.callers
    await callers.find(request.scope, secret := arguments.secret.strip(), ("key", "token", "link"))
    made = await run_in_threadpool(callers.database.write, keys.sign_in, secret)
    cookie, grant = made or callers.fail(request.scope)
    response = await me(callers.of(grant))
    is_secure = request.url.scheme == "https" or request.headers.get("origin", "").startswith("https:")
    seconds = int((grant.expires_at or 0) - grant.created_at)
    response.set_cookie(COOKIE, cookie, seconds, secure=is_secure, httponly=True, samesite="strict")
    return response


@router.post("/sign-out", response_model=SignedOut)
def sign_out(caller: Annotated[Caller, needs(None, users=True, agents=True)], request: Request) -> Response:
    """Ends the browser's sign-in, or the token that calls. A key stays until `afterword keys revoke`."""
    if ends := caller.grant.kind != "key":
        caller.memory._database.write(keys.remove, caller.grant.id)
        request.app.state.callers.look_again()
    response = answer(SignedOut(ends))
    response.delete_cookie(COOKIE, httponly=True, samesite="strict")
    return response
