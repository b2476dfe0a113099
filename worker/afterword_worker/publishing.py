"""Publishing a worker's specs. One that was started without its settings must not put defaults in their place."""

from typing import TYPE_CHECKING

from sqlalchemy import Connection

from afterword.config import DEFAULT_SPEC
from afterword.errors import ConfigError
from afterword.spec import Published
from afterword.store import specs

if TYPE_CHECKING:
    from afterword_worker.plan import Plan

_PARTS = ("history", "summary", "profile", "facts", "entities")
_SAFEGUARDS = ("policy", "read_only", "mode", "ttl_days", "retention_days", *_PARTS)


def publish(connection: Connection, plans: list["Plan"], has_file: bool) -> None:
    before = specs.published(connection)
    for plan in (plan for plan in plans if plan.name in before):
        if plan.spec.schema_ is None:
            _keep_schema(before[plan.name], plan)
        if not has_file:
            _keep_safeguards(before[plan.name], plan)
    specs.publish(connection, [plan.published for plan in plans])


def _keep_schema(before: Published, plan: "Plan") -> None:
    kept, own = before.schema, plan.schema
    if kept.title != own.title or kept.slots.keys() != own.slots.keys() or (kept.dynamic and not own.dynamic):
        title = kept.title + " with dynamic fields" * bool(kept.dynamic and kept.slots)
        ways = "--schema, Worker(schema=...), AFTERWORD_SCHEMA or " * (plan.name == DEFAULT_SPEC)
        raise ConfigError(
            f"the spec {plan.name!r} keeps {title} in this database, but no schema is set here, and the built-in "
            f"one would hide its fields. Give the same schema with {ways}`schema` under [specs.{plan.name}] in "
            "afterword.toml. To change to the built-in one, give afterword:UserProfile"
        )


def _keep_safeguards(before: Published, plan: "Plan") -> None:
    unset = (key for key in _SAFEGUARDS if key not in plan.spec.model_fields_set)
    if lost := [key for key in unset if getattr(before, key) != getattr(plan.published, key)]:
        raise ConfigError(
            f"the spec {plan.name!r} has its own {', '.join(lost)} in this database, which would be lost, since there "
            "is no afterword.toml here. Start in that file's folder, or name it in AFTERWORD_CONFIG"
            f"{', or give --mode' * (lost == ['mode'])}. To go back to the defaults, use a file that leaves them out"
        )
