"""The calls that `benchmarks.operations` times, for the user of `filling.add_user`."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from afterword import Memory
from benchmarks.filling import talk, word

USER, NAMESPACE, EXPORT = "ada", "team", "tenant.jsonl"
READS, CHANGES, USES_UP = "reads", "changes", "uses up"  # what a call does to the store


@dataclass(frozen=True)
class Case:
    """`arguments` makes a call's keyword arguments from the call's number, and may first write what the call needs.

    `command` has places for them.
    """

    title: str
    arguments: Callable[[int], dict] = lambda _: {}
    command: str = ""
    effect: str = READS

    @property
    def method(self):
        return self.title.partition(",")[0]


def own(**fixed):
    return lambda _: {"user_id": USER, **fixed}


def cases(memory, scale):
    museum, history = word(1).title(), talk(range(40 * scale, 50 * scale))

    def said(messages):
        Path("chat.json").write_text(json.dumps(messages))
        return {"messages": messages, "user_id": USER, "session_id": "s4"}

    def learned_fact(_):
        facts = memory.memories(USER, topics="outings", limit=1).items
        return {"user_id": USER, "id": facts[0].id}

    def a_message(n):
        return {"user_id": USER, "message_id": memory.transcript(USER, f"s{n % 5}").items[n // 5 * 2].message_id}

    def a_text(_):
        return {"user_id": USER, "id": memory.remember("Is about to go", USER).id}

    def a_twin(n):
        memory.relate("user", "visited", word(6000 + n), USER)
        return {"user_id": USER, "name": museum, "other": word(6000 + n)}

    def pinned(is_pinned):
        def arguments(_):
            (memory.pin if is_pinned else memory.unpin)(USER, "interests")
            return {"user_id": USER, "field": "interests"}

        return arguments

    def emptied(_):
        memory.erase_tenant(scrub=False)
        return {"path": EXPORT}

    ingest = "ingest chat.json --user {user_id} --session {session_id} --no-digest"
    listed = [
        Case("load, a new session", own(session_id="new")),
        Case("load, with history", own(session_id="s4"), "show {user_id} --session {session_id}"),
        Case("load, with a query", own(session_id="new", query=f"the {museum} museum")),
        Case("enqueue, one turn", lambda n: said(talk([1000 + n])), ingest, CHANGES),
        Case("enqueue, a resent history", lambda _: said(history), ingest),
        Case("flush, nothing pending", own()),
        Case("search", own(query=f"the {museum} museum"), "search {query} --user {user_id}"),
        Case("get", own(id="text0")),
        Case("memories", own()),
        Case("entity", own(name=museum)),
        Case("neighbours", own(name="user")),
        Case(
            "remember",
            lambda n: {"user_id": USER, "text": f"Keeps a {word(n)} at home"},
            "remember {text} --user {user_id}",
            CHANGES,
        ),
        Case("edit", lambda n: {"user_id": USER, "id": "text0", "text": f"Keeps a {word(n)}"}, effect=CHANGES),
        Case("delete, a remembered text", a_text, "forget {user_id} --id {id}", CHANGES),
        Case("delete, a learned fact", learned_fact, "forget {user_id} --id {id}", CHANGES),
        Case("add_entity", lambda n: {"user_id": USER, "name": word(6000 + n)}, effect=CHANGES),
        Case(
            "relate",
            lambda n: {"user_id": USER, "source": "user", "relation": "knows", "target": word(6000 + n)},
            effect=CHANGES,
        ),
        Case("merge_entities", a_twin, effect=CHANGES),
        Case("profile", own(version=3), "history {user_id} --version {version}"),
        Case("explain", own()),
        Case("history", own(), "history {user_id}"),
        Case("timeline", own()),
        Case(
            "set",
            lambda n: {"user_id": USER, "field": "name", "value": word(n)},
            "set {user_id} {field} {value}",
            CHANGES,
        ),
        Case("clear", own(field="name"), "set {user_id} {field} --clear", CHANGES),
        Case("pin", pinned(False), "set {user_id} {field} --pin", CHANGES),
        Case("unpin", pinned(True), "set {user_id} {field} --unpin", CHANGES),
        Case(
            "rollback", lambda n: {"user_id": USER, "version": 3 + n % 2 * 2}, "rollback {user_id} {version}", CHANGES
        ),
        Case(
            "forget, a value",
            lambda n: {"user_id": USER, "field": "interests", "value": word(2 * n)},
            "forget {user_id} {field} {value}",
            CHANGES,
        ),
        Case("forget, a message", a_message, "forget {user_id} --message {message_id}", CHANGES),
        Case("forget, a session", own(session_id="s2"), "forget {user_id} --session {session_id}", USES_UP),
        Case("rebuild", own(), "rebuild {user_id} --yes", CHANGES),
        Case("erase", own(), "erase {user_id} --yes", USES_UP),
        Case("erase_namespace", lambda _: {"namespace": NAMESPACE}, "erase --namespace {namespace} --yes", USES_UP),
        Case("erase_tenant", command="erase --whole-tenant --yes", effect=USES_UP),
        Case("export", own(to="user.jsonl"), "export {user_id} --output {to}"),
        Case("import_file", emptied, "import {path}", CHANGES),
        Case("users"),
        Case("namespaces"),
        Case("sessions", own()),
        Case("transcript", own(session_id="s4")),
        Case("specs"),
        Case("activity"),
        Case("status", command="status"),
        Case("retry, nothing failed", command="retry"),
        Case("for_tenant", lambda _: {"tenant": "other"}),
        Case("close, just after a call"),
    ]
    public = {name for name in dir(Memory) if not name.startswith("_")}
    if missing := public - {case.method for case in listed}:
        raise SystemExit(f"no case times {', '.join(sorted(missing))}; add one to benchmarks/operation_cases.py")
    return listed
