"""How a route says who may call it.

    @router.get("/v1/sessions", response_model=Sessions)
    def sessions(caller: Annotated[Caller, needs("read", users=True)], user_id: str) -> Response:
        return answer(caller.memory.sessions(caller.user(user_id)))

The gate has answered 401 or 429 before any route under /v1 or /mcp runs, and `needs` answers 403. An ASGI app that is
no route gets its caller from `caller_of(scope)`, and checks with `caller.require`.

- `caller.memory` is the client, bound to the caller's tenant. Whatever `by` it is given, it records `caller.author`.
  Its writes check the rights `write` and `shared:NAMESPACE` themselves. For a token it shows no shared memory but
  `caller.grant.namespaces`, and leaves the application's pins and a spec's `read_only` fields alone.
- `users=True` also admits a token that is bound to one user. **Such a route passes each user id through
  `caller.user`**, which refuses any but the token's own.
- `caller.as_agent(user_id)` is the caller as the agent tools need it: confined to that user, and writing as "agent"
  with the token's `agent_id`, or else with the caller's name in its place.
- A browser sends its cookie with the header `X-Afterword: 1`. It gets the cookie from `POST /v1/sign-in` with
  `{"secret": ...}`, which is a key, a token, or what follows `#secret=` in a link. `GET /v1/me` says who is signed in.
- Refuse with `Refused(status, message)` or any error of the client; each gets the one shape of `errors`.
"""

from typing import Any, Literal

from fastapi import Depends, Request
from starlette.types import Scope

from afterword_server.caller import Caller
from afterword_server.errors import Refused

__all__ = ["Caller", "Right", "caller_of", "needs"]

Right = Literal["read", "write", "admin"]


def caller_of(scope: Scope) -> Caller:
    if (caller := scope.get("afterword.caller")) is None:
        raise Refused(401)
    assert isinstance(caller, Caller)
    return caller


def needs(right: Right | None, *, users: bool = False, agents: bool | None = None) -> Any:
    """With None any right will do, and the route or `caller.memory` decides.

    An agent's token reads like its user's, unless `agents` says otherwise. It writes through the tools of MCP alone.
    """
    takes_agents = right == "read" if agents is None else agents

    async def admitted(request: Request) -> Caller:
        caller = caller_of(request.scope)
        if caller.user_id is not None:
            if not users:
                raise Refused(403, "a token for one user cannot do this; it takes an application's key")
            if not (caller.is_end_user or takes_agents):
                raise Refused(403, "an agent's token cannot do this; it reads, and writes through /mcp")
            for named in request.query_params.getlist("user_id"):
                caller.user(named)
        if right:
            caller.require(right)
        return caller

    return Depends(admitted)
