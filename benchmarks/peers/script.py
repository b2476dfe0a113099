"""What the scripted model says. Every library learns the same from a turn, in the form that it asks for.

Every second message of the user teaches a 14-word fact and a two-word profile item, and a summary has 80 words. A
message teaches only once a request has shown it.
"""

import re
from typing import NamedTuple

from afterword.profile.words import sentences
from afterword.text import to_json
from tests.support.provider import fact, reply

FACT_WORDS, SUMMARY_WORDS = 14, 80


class Lesson(NamedTuple):
    said: str
    facts: str
    profile: str
    summary: str


def lessons(steps):
    said = [message["content"] for step in steps for message in step["messages"] if message["role"] == "user"]
    found, words, used = [], [], set()
    for number, text in enumerate(map(_flat, said)):
        words += re.findall(r"[A-Za-z]+", text)
        stated = max((part for part in sentences(text) if "?" not in part), key=len, default="")
        pairs = re.findall(r"(?<!\S)(?=([A-Za-z]+ [A-Za-z]+)(?![\w'’-]))", stated)
        if number % 2 == 0 and (pair := max((p for p in pairs if p.lower() not in used), key=len, default="")):
            used.add(pair.lower())
            statement = " ".join((stated.split() * FACT_WORDS)[:FACT_WORDS])
            summary = " ".join((words[-SUMMARY_WORDS:] * SUMMARY_WORDS)[-SUMMARY_WORDS:])
            found.append(Lesson(text, statement, pair, summary))
    return found


def _flat(text):
    return " ".join(text.split())


def texts(message):
    """All the text of a chat message, its tool calls included."""
    content = message.get("content") or []
    parts = [content] if isinstance(content, str) else [part["text"] for part in content]
    return parts + [call["function"][key] for call in message.get("tool_calls") or () for key in ("name", "arguments")]


def filled(schema, given, root=None):
    """`given` as a strict provider would write it: every required key, and none that the schema lacks."""
    root = root or schema
    if "$ref" in schema:
        return filled(root["$defs"][schema["$ref"].rpartition("/")[2]], given, root)
    kind = schema.get("type", [])
    options = schema.get("anyOf") or ([schema | {"type": one} for one in kind] if isinstance(kind, list) else [])
    if options:
        fitting = [option for option in options if (option.get("type") == "null") == (given is None)]
        return filled((fitting or options)[0], given, root)
    if kind == "object" and "properties" in schema:
        keys = {*schema.get("required", ()), *(given or ())}
        parts = schema["properties"].items()
        return {key: filled(part, (given or {}).get(key), root) for key, part in parts if key in keys}
    if kind == "array":
        return [filled(schema.get("items", {}), item, root) for item in given or ()]
    if given is None:
        return schema.get("enum", [{"string": "", "boolean": False, "integer": 0, "number": 0}.get(kind)])[0]
    return given


class Script:
    def __init__(self, library, steps):
        self.lessons = lessons(steps)
        self.taught = 0
        self.summary = None  # the last that was given
        self._answer = getattr(self, f"_{library}")

    def __call__(self, body):
        """The assistant's message for a request."""
        shown = _flat(" ".join(text for message in body["messages"] for text in texts(message)))
        before = self.taught
        while self.taught < len(self.lessons) and self.lessons[self.taught].said in shown:
            self.taught += 1
        return {"role": "assistant", "content": None} | self._answer(body, self.lessons[before : self.taught], shown)

    def _summarise(self):
        self.summary = self.lessons[max(self.taught - 1, 0)].summary
        return self.summary

    def _afterword(self, body, new, shown):
        profile, facts = {"interests": [one.profile for one in new]}, [fact(one.facts) for one in new]
        return _structured(body, reply(self._summarise(), profile=profile, facts=facts))

    def _mem0(self, body, new, shown):
        facts = [{"id": str(n), "text": one.facts, "attributed_to": "user"} for n, one in enumerate(new)]
        return {"content": to_json({"memory": facts})}

    def _agno(self, body, new, shown):
        if "response_format" in body:
            return _structured(body, {"summary": self._summarise()})
        return _calls(body, [("add_memory", {"memory": one.facts}) for one in new])

    def _upsonic(self, body, new, shown):
        if not _tools(body) and "response_format" not in body:
            return {"content": self._summarise()}
        # A list in its reply replaces the stored one, so the reply must repeat every item.
        return _structured(body, {"interests": [one.profile for one in self.lessons[: self.taught]]})

    def _langmem(self, body, new, shown):
        tools = _tools(body)
        if "Memory" in tools and (new or "PatchDoc" not in tools or body.get("tool_choice") in (None, "auto")):
            return _calls(body, [("Memory", {"content": one.facts}) for one in new])
        if "PatchDoc" not in tools:
            return _structured(body, {"interests": [one.profile for one in new]})
        patches = [{"op": "add", "path": "/interests/-", "value": one.profile} for one in new]
        document = re.search(r"<instance id=(\S+)", shown)[1]
        return _calls(body, [("PatchDoc", {"json_doc_id": document, "patches": patches})])


def _tools(body):
    return {tool["function"]["name"]: tool["function"]["parameters"] for tool in body.get("tools") or ()}


def _calls(body, calls):
    functions = [{"name": name, "arguments": to_json(filled(_tools(body)[name], given))} for name, given in calls]
    made = [{"id": f"call_{n}", "type": "function", "function": function} for n, function in enumerate(functions)]
    return {"tool_calls": made} if made else {"content": "Done."}


def _structured(body, given):
    if tools := _tools(body):
        return _calls(body, [(next(iter(tools)), given)])
    return {"content": to_json(filled(body["response_format"]["json_schema"]["schema"], given))}
