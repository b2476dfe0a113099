"""The part of a spec that workers publish to SQL, so that readers need none of their code or files."""

import json
import math
from dataclasses import asdict, dataclass
from functools import cached_property, lru_cache
from hashlib import sha256
from importlib.resources import files
from typing import Any

from afterword.config import Settings, Spec, read_text
from afterword.profile.fold import Path, within
from afterword.profile.schema import Schema
from afterword.text import to_json
from afterword.wording import Wording

DAY = 86400


@dataclass(frozen=True)
class Published:
    name: str
    json_schema: dict[str, Any]
    dynamic: bool
    mode: str
    history: bool
    summary: bool
    profile: bool
    facts: bool
    entities: bool
    read_only: list[str]
    policy: dict[str, Any]  # what code enforces; of `check`, only whether there is one
    quiet_seconds: float
    max_wait_seconds: float
    batch_tokens: int
    ttl_days: float | None
    stale_days: float
    retention_days: float | None
    context_template: str | None

    @cached_property
    def schema(self) -> Schema:
        return Schema(self.json_schema, dynamic=self.dynamic)

    @cached_property
    def version(self) -> str:
        """Changes whenever a stored profile might read differently."""
        inputs = [self.json_schema, self.dynamic, self.mode, self.ttl_days, self.stale_days]
        return sha256(to_json(inputs).encode()).hexdigest()[:16]

    @property
    def learns(self) -> bool:
        """Whether it keeps anything that takes a model."""
        return self.summary or self.profile or self.facts or self.entities

    def is_read_only(self, field: str) -> bool:
        return any(within(field, name) for name in self.read_only)

    def oldest(self, now: float) -> float:
        """A summary or a learned item that was last touched before this has expired."""
        return now - (self.ttl_days or 1e9) * DAY

    def lifetime(self, path: Path) -> float:
        """Seconds for which a value lasts after it was last said."""
        slot = self.schema.slot_of(path)
        return ((slot and slot.ttl_days) or self.ttl_days or math.inf) * DAY

    @cached_property
    def wording(self) -> Wording:
        return Wording(self.context_template or files("afterword").joinpath("context.txt").read_text("utf-8"))

    def to_text(self) -> str:
        return to_json(asdict(self))


@lru_cache(maxsize=256)
def from_text(text: str) -> Published:
    return Published(**json.loads(text))


def describe(name: str, settings: Settings, schema: Schema | None = None) -> Published:
    """Without `schema` this is what a client assumes of a spec that no worker has published yet."""
    spec: Spec = settings.specs[name]
    template = spec.prompts.context and read_text(settings.folder / spec.prompts.context, "the context template")
    if template:
        Wording(template, place=str(spec.prompts.context))
    copied = ("mode", "history", "summary", "profile", "facts", "entities", "read_only")
    timing = ("quiet_seconds", "max_wait_seconds", "batch_tokens")
    aging = ("ttl_days", "stale_days", "retention_days")
    return Published(
        name=name,
        json_schema=schema.json if schema else {},
        dynamic=bool(schema and schema.dynamic),
        context_template=template,
        policy=spec.policy.model_dump(include={"never", "never_matching"}) | {"check": spec.policy.check is not None},
        **{key: getattr(spec, key) for key in (*copied, *timing, *aging)},
    )
