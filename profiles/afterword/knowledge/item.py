"""What search and the other reads return."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

Kind = Literal["fact", "note", "shared", "entity", "relation", "summary", "message"]
TEXTS = ("fact", "note", "shared")  # the kinds that `remember` makes
AGENT = "agent"  # the author of what an agent's own model remembers
USER = "user"  # stands for the user at either end of a relation


@dataclass(frozen=True)
class Relation:
    """`source` and `target` are names of entities, or "user"."""

    id: str
    source: str
    relation: str
    target: str
    at: datetime


@dataclass(slots=True)  # frozen, making a few of them would be a quarter of a load
class Item:
    """`at` is when it was last said or edited, and `by` is None for what the model learned.

    `namespace` is "" for what the whole tenant shares, and None for a user's own.
    """

    id: str
    kind: Kind
    text: str
    at: datetime
    score: float | None = None
    metadata: dict[str, Any] = field(default_factory=dict)
    message_ids: list[str] = field(default_factory=list)
    session_id: str | None = None
    agent_id: str | None = None
    namespace: str | None = None
    by: str | None = None
    quote: str | None = None
    role: str | None = None
    topics: list[str] = field(default_factory=list)
    entities: list[str] = field(default_factory=list)
    date: str | None = None
    expires_at: datetime | None = None
    confirmations: int = 1
    stale: bool = False
    current: bool = True
    name: str | None = None
    type: str | None = None
    description: str | None = None
    aliases: list[str] = field(default_factory=list)
    attributes: dict[str, Any] = field(default_factory=dict)
    relations: list[Relation] = field(default_factory=list)

    def __bool__(self) -> bool:
        """False only where `best_effort` stood in for an outage."""
        return bool(self.id)
