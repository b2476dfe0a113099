"""How `afterword ingest` reads: every kind of file, whose each row is, bad records and limits."""

import io
import json
import zipfile
from datetime import UTC, datetime
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from afterword_worker.cli import main
from afterword_worker.files import archives, values
from benchmarks.ingest import chatgpt, claude, sharegpt
from tests.conftest import only_sqlite
from tests.support.chat import turn, user
from tests.support.cli import _own_logging, lines, run  # noqa: F401
from tests.support.ingest import AT, HEADER, MESSAGES, SAID, WANTED, ingest, stored, table


def timed(spell):
    return [(*row[:4], spell(row[4])) for row in WANTED]


def dated(form):
    return timed(lambda at: datetime.fromtimestamp(at, UTC).strftime(form))


def zipped(files, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(data := io.BytesIO(), "w", method) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return data.getvalue()


EXPORT = {"user.json": '{"id": "u"}', "chat.html": "<p>", "a/b.json": "{}", "conversations-001.json": "[]"}
EXPORT["conversations-000.json"] = json.dumps([chatgpt("12", MESSAGES)])
FILES = {
    "plain.csv": table(WANTED),
    "excel.csv": ("sep=;\r\nChat log\r\n\r\n" + table(WANTED, delimiter=";") + ";;;;\r\n").encode("utf-8-sig"),
    "unicode.txt": table(
        WANTED, ["Customer ID", "Conversation", "Speaker", "Message", "Sent At"], delimiter="\t"
    ).encode("utf-16"),
    "crlf.csv": table(WANTED, lineterminator="\n").replace("\n", "\r\n"),
    "floats.csv": table([("7.0", " 12", {"user": "Customer"}.get(row[2], "BOT"), *row[3:]) for row in WANTED]),
    "newest-first.csv": table(WANTED[::-1]),
    "milliseconds.csv": table(timed(lambda at: int(at * 1000))),
    "iso.csv": table(dated("%Y-%m-%dT%H:%M:%SZ")),
    "dotted.csv": table(dated("%d.%m.%Y %H:%M")),
    "worded.csv": table(dated("%b %d, %Y %I:%M %p UTC")),
    "javascript.csv": table(dated("%a %b %d %Y 10:%M:%S GMT+0100 (Central European Standard Time)")),
    "two-columns.csv": table(
        [(*row[:4], *row[4].split()) for row in dated("%Y/%m/%d %H:%M")], [*HEADER[:4], "date", "time"]
    ),
    "rows.jsonl": lines(
        dict(zip(["User", "SessionId", "Role", "Content", "Timestamp"], (7, 12.0, *row[2:]), strict=True))
        for row in WANTED
    ),
    "rows.json": json.dumps([dict(zip(HEADER, row, strict=True)) for row in WANTED]),
    "claude.json": json.dumps([claude("12", MESSAGES), {"uuid": "empty", "chat_messages": []}], indent=2),
    "chatgpt.zip": zipped(EXPORT),
}


@only_sqlite
@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("piped", [False, True])
def test_every_kind_of_file_reads_the_same(database, name, piped):
    data = FILES[name] if isinstance(FILES[name], bytes) else FILES[name].encode()
    Path(name).write_bytes(data)
    whose = "7" if name.startswith(("claude", "chatgpt")) else "nobody"
    done = CliRunner().invoke(main, ["ingest", "-" if piped else name, "--user", whose, "--no-digest"], input=data)

    assert done.exit_code == 0, done.output
    assert stored(database) == WANTED


@only_sqlite
def test_a_folder_with_an_unpacked_export_and_other_logs(database):
    others = {"a.jsonl": lines([sharegpt("x", MESSAGES)]), "notes.md": "", ".cache/b.json": "?"}
    for name, text in ({f"export/{name}": text for name, text in EXPORT.items()} | others).items():
        (path := Path("logs", name)).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)

    assert "does not name its user" in run("ingest", "logs/export", "--no-digest", status=2)
    assert "Passed over 1 file of another kind: logs/notes.md" in run("ingest", "logs", "--user", "7", "--no-digest")
    assert [row[:4] for row in stored(database)] == [("7", session, *said) for session in ("12", "x") for said in SAID]


@only_sqlite
def test_an_ambiguous_date_is_settled_by_the_file_or_the_user(database):
    Path("a.csv").write_text(table(dated("%d/%m/%Y %H:%M")))
    (error,) = ingest("a.csv", status=2)["errors"]
    assert (error["place"], "--date-order" in error["error"], stored(database)) == ("a.csv, line 2", True, [])

    ingest("a.csv", "--date-order", "dmy")
    Path("b.csv").write_text(table([*dated("%m/%d/%Y %H:%M"), ("8", "1", "user", "Hi", "3/25/2024")]))
    assert ingest("b.csv")["duplicates"] == 4
    assert stored(database)[:4] == WANTED


@only_sqlite
def test_bad_rows_are_named_and_a_repaired_one_is_added_once(database):
    rows = [f"7,12,{role},{text},".encode() for role, text in zip(["user", "assistant"] * 3, "abcdef", strict=True)]
    bad = [b"7,12,robot,c,", b"7,12,user,one,two,three", b"7,12,user,\xe9,", b"7,12,user,x,45352.4", b'7,12,user,"a"b,']
    bad += [b"1.23457E+17,12,user,x,", b"7,12,user,x,2024-03-01 09:30 CST", b"7,12", b"NULL,12,user,x,"]
    Path("a.csv").write_bytes(b"\n".join([",".join(HEADER).encode(), *rows[:2], *bad, *rows[3:]]))

    result = ingest("a.csv", status=2)
    assert {error["place"] for error in result["errors"]} == {f"a.csv, line {line}" for line in range(4, 13)}
    assert (result["stored"], result["bad"]) == (5, 9)

    Path("a.csv").write_bytes(b"\n".join([",".join(HEADER).encode(), *rows]))
    assert [ingest("a.csv")["stored"] for _ in range(2)] == [1, 0]


@only_sqlite
def test_bad_lines_cost_only_themselves(database):
    def record(session, text="Hi"):
        return json.dumps({"user_id": "7", "session_id": session, "messages": [user(text)]})

    odd = user([{"type": "hologram"}, {"type": "text", "text": "half \ud83d"}], score=float("nan"), user_id="7")
    given = [
        record(1),
        record(2)[:-2],
        record(3),
        "oops",
        '{"a":' * 101 + "1" + "}" * 101,
        json.dumps(odd),
        record(4)[:30],
    ]
    Path("a.jsonl").write_text("\n".join(given))

    result = ingest("a.jsonl", status=2)

    assert [error["place"] for error in result["errors"]] == [f"a.jsonl, line {line}" for line in (2, 4, 5, 7)]
    assert (result["stored"], result["skipped"]) == (3, 1)


@only_sqlite
def test_interleaved_sessions_and_a_very_long_cell(database):
    rows = [
        (f"u{n % 3}", f"s{n % 5}", "user", f"{n} " + "word\n" * (n == 7) * 60_000 + "end", AT + n) for n in range(60)
    ]
    Path("a.csv").write_text(table(rows))
    ingest("a.csv")
    assert stored(database) == sorted(rows, key=lambda row: row[:2])


@only_sqlite
@pytest.mark.parametrize(
    ("limit", "files", "message"),
    [
        ({"MAX_ENTRIES": 3}, EXPORT, "more entries than the limit of 3"),
        ({"MAX_UNPACKED_BYTES": 100}, EXPORT, "unpacks to 0.0 GB"),
        ({}, EXPORT | {"conversations-002.json": b" " * 40_000_000}, "times its size; the limit is 200"),
        ({}, {"inner.zip": ""}, "unpack the zips that are inside it"),
    ],
    ids=range(4),
)
def test_a_zip_past_a_limit_is_refused_whole(database, monkeypatch, limit, files, message):
    for name, value in limit.items():
        monkeypatch.setattr(archives, name, value)
    Path("a.zip").write_bytes(zipped(files))
    assert message in run("ingest", "a.zip", "--user", "7", "--no-digest", status=2)
    assert stored(database) == []


def read(text):
    faults = []
    return [item.value for item in values.read_values(io.StringIO(text), "", lambda *f: faults.append(f))], faults


DATA = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=6,
)


@given(st.lists(DATA, max_size=5), st.integers(1, 40), st.sampled_from([None, 2]))
def test_the_window_may_end_anywhere(items, chunk, indent):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(values, "_CHUNK", chunk)
        assert read(json.dumps(items, indent=indent)) == (items, [])
        records = [{"a": item} for item in items]
        found, faults = read(lines(records) + '{"a": tru\n' + lines(records))
    assert (found, [place for place, _ in faults]) == (records * 2, [f", line {len(items) + 1}"])


def test_a_record_past_the_limit_is_passed_without_being_held(monkeypatch):
    monkeypatch.setattr(values, "_CHUNK", 50)
    monkeypatch.setattr(values, "MAX_RECORD_CHARS", 200)
    assert read(lines([{"a": "x" * 10_000}, {"a": 1}])) == ([{"a": 1}], [(", line 1", values.TOO_LONG)])


@only_sqlite
@pytest.mark.parametrize(
    ("title", "rows"),
    [("Zeit", dated("%d.%m.%Y %H:%M")), ("logged", dated("%b %d, %Y %H:%M")), ("logged_at", timed(int))],
)
def test_the_only_column_of_moving_times_is_the_time(database, title, rows):
    others = [(*row, f"14155550{number}00"[:10], "1.2.3", "May") for number, row in enumerate(rows)]
    Path("log.csv").write_text(table(others, [*HEADER[:4], title, "phone", "version", "agent name"]))
    ingest("log.csv")
    assert stored(database) == WANTED


@only_sqlite
def test_a_column_of_other_times_is_asked_about(database):
    rows = [(*row[:4], "1990-05-17") for row in WANTED]
    Path("log.csv").write_text(table(rows, [*HEADER[:4], "born"]))
    assert "times under 'born'" in ingest("log.csv", status=2)["errors"][0]["error"]
    Path("log.csv").write_text(table(rows, [*HEADER[:4], "born", "time"]))
    assert ingest("log.csv")["stored"] == 4


@only_sqlite
def test_a_records_id_is_its_session(database):
    chats = [{"id": name, "messages": [*turn("Hi"), *turn(name)]} for name in ("a", "b")]
    for given_ in (chats[:1], chats[::-1]):
        Path("a.json").write_text(json.dumps(given_))
        ingest("a.json", "--user", "ada")
    assert [(row[1], row[3]) for row in stored(database)[2::4]] == [("a", "a"), ("b", "b")]


@only_sqlite
@pytest.mark.parametrize("id", [0, "identity_0"])
@pytest.mark.parametrize("key", ["conversations", "messages"])
def test_files_that_number_their_conversations_share_no_session(database, id, key):
    def write(name, *said):
        Path(name).write_text(json.dumps([{"id": id, key: [{"from": "human", "value": text} for text in said]}]))
        return ingest(name, "--user", "ada")["stored"]

    assert [write("a.json", "a", "b"), write("b.json", "c", "d"), write("renamed.json", "a", "b", "e")] == [2, 2, 1]
    sessions = {row[3]: row[1] for row in stored(database)}
    assert sessions["a"] == sessions["e"] != sessions["c"] and sessions["c"].startswith(f"{id}-")


@only_sqlite
def test_an_applications_own_numbers_stay_its_sessions(database):
    records = [
        {"id": 1, "user_id": "ada", "messages": [user("a")]},
        {"id": 9, "session_id": 2, "messages": [user("b")]},
    ]
    Path("a.jsonl").write_text(lines(records))
    ingest("a.jsonl", "--user", "ada")
    assert [row[1] for row in stored(database)] == ["1", "2"]


TWO = [
    ("ada", "1", "user", "A"),
    ("ada", "1", "assistant", "a"),
    ("bo", "2", "user", "B"),
    ("bo", "2", "assistant", "b"),
]
ROWS = [dict(zip(["user_id", "session_id", "role", "content"], row, strict=True)) for row in TWO]
HIDDEN = [{"type": "reasoning", "text": "Hm"}, {"type": "step-start"}]
AS_PARTS = [(*row[:3], json.dumps([*HIDDEN, {"type": "text", "text": row[3]}])) for row in TWO]
SHAPES = {
    "record.json": json.dumps({"messages": ROWS}),
    "lists.json": json.dumps([ROWS[:2], ROWS[2:]]),
    "senders.csv": "conversation_uuid,user_uuid,role,text\n1,ada,customer,A\n2,bo,user,B\n1,sam,agent,a\n2,,bot,b\n",
    "null.csv": table([*TWO, ("bo", "2", "user", "NULL")], HEADER[:4]),
    "roles.jsonl": lines(row | {"role": "Customer" if row["role"] == "user" else "bot"} for row in ROWS),
    "parts.csv": table(AS_PARTS, HEADER[:4]),
    "parts.jsonl": lines(dict(zip(["user", "chatId", "role", "parts"], row, strict=True)) for row in AS_PARTS),
}


@only_sqlite
@pytest.mark.parametrize("name", SHAPES)
def test_rows_find_their_user_role_and_text(database, name):
    Path(name).write_text(SHAPES[name])
    ingest(name, "--user", "nobody")
    assert [row[:4] for row in stored(database)] == TWO


@only_sqlite
def test_json_that_a_user_wrote_stays_text(database):
    Path("a.csv").write_text(table([row := ("ada", "1", "user", '[{"type": "text", "name": "city"}]')], HEADER[:4]))
    ingest("a.csv")
    assert stored(database)[0][:4] == row


@only_sqlite
def test_times_under_other_names_and_as_digits(database):
    times = [{"sent_at": 202403010930}, {"date": "20240301093000"}, {"time": int(AT * 10**6)}]
    times += [{"date": "2024-03-01", "time": "09:30"}, {"time": 202413010930}]
    Path("a.jsonl").write_text(lines(user("Hi", user_id="ada", session_id=n, **at) for n, at in enumerate(times)))
    assert ingest("a.jsonl", status=2)["bad"] == 1
    assert [row[4] for row in stored(database)] == [AT] * 4


@only_sqlite
def test_a_later_export_of_timed_rows_may_have_another_name(database):
    for name, size in (("jan.csv", 2), ("feb.csv", 4)):
        Path(name).write_text(table([row[2:] for row in WANTED[:size]], HEADER[2:]))
        ingest(name, "--user", "7")
    assert [row[2:] for row in stored(database)] == [row[2:] for row in WANTED]
