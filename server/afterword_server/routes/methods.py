"""The client's methods as routes. Each takes the arguments of its method, by name, and answers with its result."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Literal, get_type_hints

from fastapi import APIRouter, Query, Response
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, create_model
from starlette.concurrency import run_in_threadpool

from afterword import Context, InvalidInput, Item, Memory, NotFound
from afterword.client.explicit import _UNSAID
from afterword.client.searching import MAX_LIMIT
from afterword_server.access import Caller, Right, needs
from afterword_server.errors import Refused, answer

router = APIRouter(prefix="/v1")

Count = Annotated[int, Field(ge=0, lt=2**31)]
Time = str | int | float | None  # an int stays one, so that 20260301 is refused as it is by the client
_FOREVER = Annotated[Literal["never"], AfterValidator(lambda _: float("inf"))]
# Where JSON has no such type as the client takes, or where it needs bounds.
_TYPES: dict[str, Any] = {
    "messages": list[Any] | dict[str, Any],
    "ttl": float | _FOREVER | None,
    **dict.fromkeys(("at", "as_of", "since", "until"), Time),
    "limit": Annotated[int, Field(ge=1, le=MAX_LIMIT)],
    **dict.fromkeys(("max_tokens", "last_turns"), Count | None),
}
_WITHHELD = ("self", "by", "all_tenants", "to")  # the key says who calls, and for which tenant


class Arguments(BaseModel):
    """A misspelt name is refused, since leaving out `user_id` or `session_id` widens what a call does."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False)


@dataclass(frozen=True)
class Items:
    items: list[Item]


@dataclass(frozen=True)
class Loaded(Context[dict[str, Any]]):
    """`text` is the context block, and `messages` are OpenAI chat messages."""

    profile: dict[str, Any]


def arguments_of(name: str, *, in_query: bool = False) -> Any:
    method = getattr(Memory, name)
    hints, derived = get_type_hints(method), dict[str, Any]()
    for key, parameter in inspect.signature(method).parameters.items():
        kind = _TYPES.get(key, hints.get(key))
        default = ... if parameter.default is parameter.empty else parameter.default
        if in_query and key == "namespace" and kind != str | None:
            kind, default = list[str], []
        if key not in _WITHHELD:
            derived[key] = (kind, None if default is _UNSAID else default)
    return create_model(f"{name.title().replace('_', '')}Arguments", __base__=Arguments, **derived)


def given(caller: Caller, arguments: BaseModel) -> dict[str, Any]:
    """For a token, `user_id` is its own user's, whether or not it is given."""
    values = dict(vars(arguments))
    if values.get("namespace") == []:
        values["namespace"] = None
    if values.get("user_id") is not None:
        caller.user(values["user_id"])
    elif caller.user_id is not None and values.get("namespace") is None:
        values["user_id"] = caller.user_id
    return values


def given_of_a_user(caller: Caller, arguments: BaseModel) -> dict[str, Any]:
    """`given`, where a token may not turn to a namespace."""
    values = given(caller, arguments)
    if caller.user_id is not None and values.get("user_id") is None:
        raise Refused(403, "a token for one user reads that user's history alone")
    return values


def described(name: str, right: str, users: bool = False) -> dict[str, Any]:
    who = f"Takes the right {right}." + " A token for one user may call it for that user." * users
    return {"name": name, "description": f"{inspect.getdoc(getattr(Memory, name)) or ''}\n\n{who}".strip()}


def _route(verb: str, name: str, right: Right | None, users: bool, result: Any = None, run: Any = None) -> None:
    model = arguments_of(name, in_query=verb == "GET")
    call: Callable[[Caller, Any, dict[str, Any]], Any] = run or (lambda _, method, values: method(**values))

    async def endpoint(caller: Caller, arguments: BaseModel) -> Response:
        return answer(await run_in_threadpool(call, caller, getattr(caller.memory, name), given(caller, arguments)))

    endpoint.__annotations__["caller"] = Annotated[Caller, needs(right, users=users)]
    endpoint.__annotations__["arguments"] = Annotated[model, Query()] if verb == "GET" else model
    router.add_api_route(
        f"/{name.replace('_', '-')}",
        endpoint,
        methods=[verb],
        response_model=result or get_type_hints(getattr(Memory, name))["return"],
        **described(name, f"`{right}`" if right else "`write`, or `shared:NAMESPACE` for shared memory", users),
    )


def _listed(_: Caller, method: Any, values: dict[str, Any]) -> Items:
    return Items(method(**values))


def _found(_: Caller, method: Any, values: dict[str, Any]) -> Any:
    if (item := method(**values)) is None:
        raise NotFound("there is no such memory or entity, or it has ended")
    return item


def _placed(caller: Caller, method: Any, values: dict[str, Any]) -> Any:
    """JSON drops what is undefined, which must not put one user's words before the whole tenant."""
    if values["user_id"] is None and values["namespace"] is None:
        raise InvalidInput('give user_id, or a namespace; "" is the namespace of the whole tenant')
    done = method(**values | ({"checked": True} if caller.user_id is not None and "checked" in values else {}))
    is_hidden = isinstance(done, Item) and not caller.grant.has("read")  # it has more than the caller gave
    return Item(done.id, done.kind, "", done.at) if is_hidden else done


_route("POST", "load", "read", True, Loaded)
_route("POST", "search", "read", True, Items, _listed)
_route("POST", "memories", "read", True)
_route("GET", "profile", "read", True)
_route("GET", "explain", "read", True)
_route("GET", "get", "read", True, Item, _found)
_route("GET", "entity", "read", True, Item, _found)
_route("GET", "neighbours", "read", True, Items, _listed)
for _name in ("set", "clear", "pin", "unpin", "forget"):
    _route("POST", _name, "write", True)
for _name in ("remember", "edit", "delete", "add_entity", "relate", "merge_entities"):
    _route("POST", _name, None, True, run=_placed)
_route("POST", "rollback", "write", False)
_route("POST", "erase_namespace", "admin", False)
_route("POST", "rebuild", "admin", False)
