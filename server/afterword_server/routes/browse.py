"""The client's reads for a person who looks through the store. The inspector is made of these and the other routes."""

from dataclasses import dataclass
from typing import Annotated, get_type_hints

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel

from afterword import Memory
from afterword.client.browsing import Outline
from afterword_server.access import Caller, Right, needs
from afterword_server.errors import answer
from afterword_server.routes.methods import arguments_of, described, given_of_a_user

router = APIRouter(prefix="/v1")


@dataclass(frozen=True)
class Outlines:
    items: list[Outline]


def _route(name: str, right: Right, *, users: bool = False) -> None:
    def endpoint(caller: Caller, arguments: BaseModel) -> Response:
        return answer(getattr(caller.memory, name)(**given_of_a_user(caller, arguments)))

    endpoint.__annotations__["caller"] = Annotated[Caller, needs(right, users=users)]
    endpoint.__annotations__["arguments"] = Annotated[arguments_of(name, in_query=True), Query()]
    result = get_type_hints(getattr(Memory, name))["return"]
    router.add_api_route(f"/{name}", endpoint, response_model=result, **described(name, f"`{right}`", users))


_route("users", "read")
_route("namespaces", "read")
_route("sessions", "read", users=True)
_route("transcript", "read", users=True)
_route("timeline", "read", users=True)
_route("activity", "admin")


@router.get("/specs", response_model=Outlines, **described("specs", "`read`", True))
def specs(caller: Annotated[Caller, needs("read", users=True)]) -> Response:
    return answer(Outlines(caller.memory.specs()))
