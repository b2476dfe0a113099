"""The shape of the model's reply: the JSON Schema that is sent, and the reading of what comes back.

The profile has one slot for each field and no quotes: small models fill slots far better than they list edits, and
code can find a copied value in the user's messages by itself. Only what is implied or taken back needs a quote.
A field of one free text is asked for as a list too, of which the last counts: asked for one value, a small model gives
the user's first wish and overlooks the change of mind. The summary comes first: after a profile, such a model
leaves it empty or answers as the assistant.

The schema that is sent keeps to what every provider takes: closed objects, every property required, no bounds, no
formats and few unions. The user's own schema is enforced afterwards, in code.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from afterword.config import Spec
from afterword.knowledge.review import Proposed, is_local_id
from afterword.profile.dynamic import TYPES
from afterword.profile.fold import Path, under
from afterword.profile.proposals import Proposal
from afterword.profile.review import is_nothing
from afterword.profile.schema import Schema
from afterword.profile.slots import Node, Slot
from afterword.text import to_json

MAX_PROPOSALS = 1000
MAX_ITEMS = 500  # facts in one reply, and as many entities and relations
_KNOWLEDGE = ("facts", "entities", "relations")
_LISTS = {"topics": "[;,]", "aliases": "[;,]", "attributes": r";|,(?=[^,:;]+: )"}
_MAX_UNIONS = 16  # Anthropic's limit; past it, an empty list stands for null
_TEXT = {"type": "string"}
_TEXTS = {"$ref": "#/$defs/list"}  # every call pays for the schema, and this is shorter than what it stands for
_WORDS = {"integer": "whole number", "number": "number", "boolean": "true or false"}
_FORMATS = {"date": "YYYY-MM-DD", "date-time": "ISO date and time", "time": "HH:MM", "duration": "ISO duration"}


@dataclass(frozen=True)
class Reply:
    summary: str = ""
    proposals: list[Proposal] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    settled: list[int] = field(default_factory=list)
    knowledge: Proposed = field(default_factory=Proposed)


class Shape:
    def __init__(self, spec: Spec, own: Schema, hidden: Sequence[Path] = ()) -> None:
        """`hidden` are fields that the model may not write."""
        schema, summary = own if spec.profile else None, spec.summary
        slots = schema.slots.values() if schema else ()
        self.slots = [slot for slot in slots if not any(under(slot.path, path) for path in hidden)]
        self.dynamic = bool(schema and schema.dynamic)
        self.summary = summary
        self._groups = {".".join(slot.path[:size]) for slot in self.slots for size in range(1, len(slot.path))}

        parts: dict[str, Any] = {"summary": _TEXT} if summary else {}
        if self.slots:
            nullable = sum(slot.kind == "one" and _value(slot.node) != _TEXT for slot in self.slots) <= _MAX_UNIONS
            parts["profile"] = _object({slot.name: _slot(slot, nullable) for slot in self.slots})
        if spec.facts:
            quote = ["quote"] if spec.language else []  # a translation cannot be found in the user's words
            parts["facts"] = _records("text", *quote, "topics", "date", "until", "replaces")
        if self.dynamic:
            kind = {"type": "string", "enum": list(TYPES)}
            parts["fields"] = _array(_object({"name": _TEXT, "value": _TEXT, "type": kind, "description": _TEXT}))
        claims = ["implied"] * bool(schema) + ["retracted"] * bool(schema or spec.facts)
        parts |= {key: {"$ref": "#/$defs/claims"} for key in claims}
        if spec.entities:
            parts["entities"] = _records("name", "type", "description", "aliases", "attributes")
            parts["relations"] = _TEXTS
        if summary:
            parts |= {"notes": _TEXTS, "settled": _array({"type": "integer"})}
        self.json_schema: Node = _object(parts) | {"title": "Memory"}
        shared = {"claims": _records("quote", "field", "value"), "list": _array(_TEXT)}
        self.json_schema["$defs"] = {name: node for name, node in shared.items() if f"/{name}" in to_json(parts)}

    def read(self, data: Any) -> Reply:
        """Lenient within the shape, since each proposal is checked later. Raises ValueError for another shape."""
        if not isinstance(data, dict) or not data.keys() & self.json_schema["properties"].keys():
            raise ValueError("the reply has none of the keys that were asked for")
        if self.summary and not (isinstance(data.get("summary"), str) and data["summary"].strip()):
            raise ValueError("the reply has no summary")
        if self.slots and "profile" not in data and "implied" not in data:
            raise ValueError("the reply has no profile")
        if not isinstance(profile := data.get("profile") or {}, dict):
            raise ValueError("the reply's profile is not an object")
        proposals = [
            Proposal(
                str(item["name"]), item.get("value"), type=_text(item, "type"), description=_text(item, "description")
            )
            for item in _items(data, "fields", dict)
            if item.get("name")
        ]
        proposals += self._filled(profile, "")
        proposals += [
            Proposal(_text(item, "field"), item.get("value"), _text(item, "quote"), retract=key == "retracted")
            for key in ("implied", "retracted")
            for item in _items(data, key, dict)
            if _text(item, "field")
        ]
        settled = [int(item) for item in _items(data, "settled", int | str) if str(item).isdecimal()]
        asked = self.json_schema["properties"]
        lists = (
            [_record(item, key) for item in _items(data, key, dict | str)[:MAX_ITEMS] if key in asked]
            for key in _KNOWLEDGE
        )
        of_facts = [claim for claim in proposals if claim.retract and "facts" in asked and self._is_fact(claim.field)]
        proposals = [proposal for proposal in proposals[:MAX_PROPOSALS] if proposal not in of_facts]
        knowledge = Proposed(**dict(zip(_KNOWLEDGE, lists, strict=True)), retracted=of_facts[:MAX_ITEMS])
        return Reply(_text(data, "summary"), proposals, _items(data, "notes", str), settled, knowledge)

    def _is_fact(self, name: str) -> bool:
        return is_local_id(name) and not any(slot.name == name for slot in self.slots)

    def _filled(self, node: dict[str, Any], prefix: str) -> Iterator[Proposal]:
        for key, value in node.items():
            if isinstance(value, dict) and prefix + key in self._groups:
                yield from self._filled(value, f"{prefix}{key}.")
            elif value is not None and value != []:
                yield Proposal(prefix + key, value)


def describe(slot: Slot) -> str:
    """A slot as the prompt lists it. Constrained decoders never show the model the schema, so this says it all."""
    kind = {"one": "", "list": "list", "map": "keys and values"}[slot.kind]
    hint = ", ".join(filter(None, (kind, _hint(slot.node))))
    return slot.name + (f" ({hint})" if hint else "") + (f": {slot.description}" if slot.description else "")


def _hint(node: Node) -> str:
    if "enum" in node:
        return "one of " + " | ".join(map(_label, node["enum"]))
    if node.get("properties"):
        inner = (
            describe(Slot((key,), "one", sub, sub.get("description", ""))) for key, sub in node["properties"].items()
        )
        return "with " + "; ".join(inner)
    if node.get("type") == "array":
        return ", ".join(filter(None, ("list", _hint(node.get("items", {})))))
    if node.get("json") or node.get("type") == "object":
        return " or ".join(filter(None, ["as JSON text", *map(_hint, node.get("shapes", ()))])).replace(" or ", " ", 1)
    bounds = {"minimum": "from", "exclusiveMinimum": "over", "maximum": "up to", "exclusiveMaximum": "under"}
    said = [_WORDS.get(node.get("type", "")) or _FORMATS.get(node.get("format", ""))]
    said += [f"{word} {node[key]}" for key, word in bounds.items() if key in node]
    said += [f"at most {node['maxLength']} characters"] if "maxLength" in node else []
    said += [f"matching {node['pattern']}"] if "pattern" in node else []
    return " ".join(filter(None, said))


def _slot(slot: Slot, nullable: bool) -> Node:
    value = _value(slot.node)
    if slot.kind == "map":
        return _array(_object({"key": _TEXT, "value": value}))
    if value == _TEXT:
        return _TEXTS
    if slot.kind == "list" or not nullable:
        return _array(value)
    return {"anyOf": [value, {"type": "null"}]} if len(value) > 1 else {"type": [value["type"], "null"]}


def _value(node: Node, *, inner: bool = False) -> Node:
    """Inside an object everything is text, where "" can stand for unknown without a union."""
    if node.get("properties"):
        return _object({key: _value(sub, inner=True) for key, sub in node["properties"].items()})
    if node.get("type") == "array":
        return _array(_value(node.get("items", {})))
    if "enum" in node and not inner:
        return {"type": "string", "enum": list(map(_label, node["enum"]))}
    return {"type": node["type"]} if node.get("type") in _WORDS and not inner else _TEXT


def _object(properties: dict[str, Any]) -> Node:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def _records(*texts: str) -> Node:
    return _array(_object(dict.fromkeys(texts, _TEXT)))


def _record(item: dict[str, Any] | str, kind: str) -> dict[str, Any]:
    if kind == "relations" and isinstance(item, str):
        item = dict(zip(("source", "relation", "target"), item.split("|", 2), strict=False))
    given = {"text": item} if isinstance(item, str) else item
    record: dict[str, Any] = {}
    for key, value in given.items():
        value = [f"{name}: {part}" for name, part in value.items()] if isinstance(value, dict) else value
        text = "; ".join(map(str, value)) if isinstance(value, list) else "" if value is None else str(value)
        text = "" if is_nothing(text) else text
        record[key] = list(filter(None, map(str.strip, re.split(_LISTS[key], text)))) if key in _LISTS else text
    return record


def _array(items: Node) -> Node:
    return {"type": "array", "items": items}


def _label(option: Any) -> str:
    return option if isinstance(option, str) else to_json(option)


def _text(item: dict[str, Any], key: str) -> str:
    return value if isinstance(value := item.get(key), str) else ""


def _items(data: dict[str, Any], key: str, kind: Any) -> list[Any]:
    value = data.get(key)
    return [item for item in (value if isinstance(value, list) else [value]) if isinstance(item, kind)]
