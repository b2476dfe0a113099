"""A JSON Schema as flat slots: the places in a profile that a model can fill."""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal
from urllib.parse import unquote

from afterword.errors import ConfigError
from afterword.profile.fold import Path, identity
from afterword.text import clean_json, to_json

MAX_DEPTH = 8
MAX_SLOTS = 500
MAX_VALUE_CHARS = 2000
TTL_KEY = "x-ttl-days"

Node = dict[str, Any]


@dataclass(frozen=True)
class Slot:
    """`node` describes one value: of a list or a map, one of its items. It holds no references."""

    path: Path
    kind: Literal["one", "list", "map"]
    node: Node
    description: str = ""
    ttl_days: float | None = None

    @property
    def name(self) -> str:
        return ".".join(self.path)


def simplify(node: Any, root: Node, trail: tuple[str, ...] = (), depth: int = 0) -> Node:
    """Follow references, and drop null from unions. Where a schema contains itself it becomes free JSON."""
    if not isinstance(node, dict):
        return {}
    if depth > MAX_DEPTH:
        raise ConfigError(f"the schema is nested more than {MAX_DEPTH} levels deep")
    node = dict(node)
    parts = [simplify(part, root, trail, depth) for part in node.pop("allOf", [])]
    if reference := node.pop("$ref", None):
        again = reference in trail
        parts.append({"json": True} if again else simplify(_target(reference, root), root, (*trail, reference), depth))
    options = [simplify(part, root, trail, depth) for part in node.pop("anyOf", None) or node.pop("oneOf", [])]
    if options and not node.get("properties"):  # beside properties, the options only say which must be there
        parts.append(_union([option for option in options if option.get("type") != "null"]))
    if "const" in node:
        node["enum"] = [node.pop("const")]
    if "enum" in node:
        node["enum"] = [option for option in node["enum"] if option is not None]
    if isinstance(node.get("type"), list):
        parts.append(_union([{"type": kind} for kind in node.pop("type") if kind != "null"]))
    if "properties" in node:
        node["properties"] = {key: simplify(sub, root, trail, depth + 1) for key, sub in node["properties"].items()}
    if "prefixItems" in node or isinstance(node.get("items"), list):
        node = {key: value for key, value in node.items() if key == "description"} | {"json": True}
    if patterns := node.pop("patternProperties", None):
        node["additionalProperties"] = next(iter(patterns.values()))
    for key in ("items", "additionalProperties"):
        if key in node:
            node[key] = simplify(node[key], root, trail, depth + 1)

    merged: Node = {}
    for part in [*parts, node]:
        properties, required = merged.get("properties", {}), merged.get("required", [])
        merged |= part
        if properties:
            merged |= {"properties": properties | part.get("properties", {})}
            merged |= {"required": required + part.get("required", [])}
    return merged


def find_slots(node: Node, path: Path = (), ttl_days: float | None = None) -> Iterator[Slot]:
    for key, child in node.get("properties", {}).items():
        here, description = (*path, key), " ".join(child.get("description", "").split())
        days = child.get(TTL_KEY, child.get("items", {}).get(TTL_KEY, ttl_days))
        if days is not None and (type(days) not in (int, float) or days <= 0):
            raise ConfigError(f"{TTL_KEY} of {'.'.join(here)} must be a number above 0")
        if child.get("properties"):
            yield from find_slots(child, here, days)
        elif child.get("type") == "array":
            yield Slot(here, "list", child.get("items", {}), description, days)
        elif child.get("type") == "object":
            yield Slot(here, "map", child.get("additionalProperties", {}), description, days)
        else:
            yield Slot(here, "one", child, description, days)


def coerce(value: Any, node: Node) -> Any:
    """Read a model's value as the type that `node` wants, if it can be. None means that nothing was said."""
    if isinstance(value, str) and not (value := value.strip()):
        return None
    if value is None or (isinstance(value, float) and not math.isfinite(value)):
        return None
    if "enum" in node:
        return next((option for option in node["enum"] if _spelling(option) == _spelling(value)), value)
    kind = node.get("type")
    if isinstance(value, str) and (node.get("json") or node.get("properties") or kind not in (None, "string")):
        value = _parsed(value)
    if kind == "string" and isinstance(value, int | float):
        return to_json(value)
    if isinstance(value, dict):
        fields, other = node.get("properties", {}), node.get("additionalProperties", {})
        pairs = ((key, coerce(item, fields.get(key, other))) for key, item in value.items())
        return {key: item for key, item in pairs if item is not None and (key in fields or not fields)} or None
    if isinstance(value, list):
        return [item for item in (coerce(item, node.get("items", {})) for item in value) if item is not None] or None
    return int(value) if kind == "integer" and isinstance(value, float) and value.is_integer() else value


def _parsed(text: str) -> Any:
    try:
        value = json.loads({"yes": "true", "no": "false"}.get(text.lower(), text.lower()) if text.isalpha() else text)
        to_json(value)  # refuses NaN and Infinity
        return clean_json(value)
    except (ValueError, RecursionError):
        return text


def _spelling(value: Any) -> Any:
    return identity((value if isinstance(value, str) else to_json(value)).replace("_", " ").replace("-", " "))


def _union(options: list[Node]) -> Node:
    if len(options) == 1:
        return options[0]
    if options and all("enum" in option for option in options):
        return {"enum": [value for option in options for value in option["enum"]]}
    for kind in ("array", "number", "string"):  # the widest member
        if found := next((option for option in options if option.get("type") == kind and "enum" not in option), None):
            return found
    return {"json": True, "shapes": options}


def _target(reference: str, root: Node) -> Any:
    if reference != "#" and not reference.startswith("#/"):
        raise ConfigError(f"the schema refers to {reference}; only references within the file (#/...) are read")
    node: Any = root
    for key in unquote(reference).split("/")[1:]:
        if not isinstance(node, dict) or (node := node.get(key.replace("~1", "/").replace("~0", "~"))) is None:
            raise ConfigError(f"the schema refers to {reference}, which it does not define")
    return node
