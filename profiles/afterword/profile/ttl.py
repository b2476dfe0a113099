"""Declaring a field's time to live."""

from dataclasses import dataclass
from typing import Any

from afterword.profile.slots import TTL_KEY


@dataclass(frozen=True, kw_only=True)
class Ttl:
    """As in `mood: Annotated[str | None, Ttl(days=7)] = None`. Saying the value again starts the time anew."""

    days: float

    def __get_pydantic_json_schema__(self, schema: Any, handler: Any) -> Any:
        return {**handler(schema), TTL_KEY: self.days}
