"""CSV and TSV, a message to a row. The header is the first line to name a role and a text; it sets the delimiter."""

import csv
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import Any, TextIO

from afterword.errors import InvalidInput
from afterword_worker.files import names
from afterword_worker.files.items import MAX_RECORD_CHARS, TOO_LONG, UNDECODABLE, Item, Report, is_decoded
from afterword_worker.files.times import holds_times

_TITLE_LINES, _HEADER_CHARS = 30, 20_000
_SAMPLE_ROWS, _SAMPLE_CHARS = 1000, 2_000_000
_NO_HEADER = (
    "neither JSON nor a table with a header; a table needs the columns role and text, and may have user, session "
    "and time"
)


def read_table(file: TextIO, name: str, report: Report) -> Iterator[Item]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_CHARS))
    above, delimiter, header = _header(file)
    columns = {key: header.index(title) for key, title in names.recognised(header, names.COLUMNS).items()}
    rows, sample, held = _rows(file, name, report, above, delimiter, header, columns), list[Item](), 0
    if not columns.keys() & {"at", "date"}:
        while len(sample) < _SAMPLE_ROWS and held < _SAMPLE_CHARS and (row := next(rows, None)):
            sample.append(row)
            held += row.size
        columns |= _unnamed_time(header, columns, [row.value for row in sample])
    for place, cells, size, *_ in chain(sample, rows):
        try:
            yield Item(place, _message({key: cells[at] for key, at in columns.items() if at < len(cells)}), size)
        except InvalidInput as error:
            report(place, str(error))


def _rows(
    file: TextIO, name: str, report: Report, above: int, delimiter: str, header: list[str], columns: dict[str, int]
) -> Iterator[Item]:
    size = 0

    def lines() -> Iterator[str]:
        nonlocal size
        while line := file.readline(MAX_RECORD_CHARS + 1):
            if (size := size + len(line)) > MAX_RECORD_CHARS:
                raise InvalidInput(f"the row at line {start} has {TOO_LONG}; the rest of the file is not read")
            yield line

    rows = csv.reader(lines(), delimiter=delimiter, strict=True, skipinitialspace=True)
    while True:
        size, start = 0, above + rows.line_num + 1
        place = f"{name}, line {start}"
        try:
            if (cells := next(rows, None)) is None:
                return
        except csv.Error as error:
            end = above + rows.line_num
            report(place, f'a quote is left open or not written as "" ({error}); the row reaches to line {end}')
            continue
        if not (whole := "".join(cells)).strip() or cells == header:
            continue
        if not is_decoded(whole):
            report(place, UNDECODABLE)
        elif len(cells) <= max(columns["role"], columns["content"]) or "".join(cells[len(header) :]).strip():
            cause = f"a text with {delimiter!r} or a line break must be in quotes"
            report(place, f"{len(cells)} cells under a header of {len(header)}; {cause}")
        else:
            yield Item(place, cells, size)


def _unnamed_time(header: list[str], columns: dict[str, int], rows: list[list[str]]) -> dict[str, int]:
    """The only column of times is the messages' if it moves within a session. If not, it may be a date of birth."""
    rows = [row + [""] * (len(header) - len(row)) for row in rows]
    others = (at for at in range(len(header)) if at not in columns.values())
    if not (timed := [at for at in others if holds_times(header[at], [row[at] for row in rows])]):
        return {}
    ids = [columns[key] for key in ("user_id", "session_id") if key in columns]
    moments = {(row[timed[0]], *(row[at] for at in ids)) for row in rows if row[timed[0]].strip()}
    if len(timed) == 1 and len(moments) > len({moment[1:] for moment in moments}):
        return {"at": timed[0]}
    raise InvalidInput(
        f"no column is named time, but there are times under {' and '.join(repr(header[at][:40]) for at in timed)}; "
        "rename the column of the messages' times to time or, if there is none, add an empty one of that name"
    )


def _header(file: TextIO) -> tuple[int, str, list[str]]:
    for number, line in enumerate(islice(iter(lambda: file.readline(_HEADER_CHARS), ""), _TITLE_LINES), 1):
        for delimiter in ",;\t|":
            with suppress(csv.Error):
                cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
                if {"role", "content"} <= names.recognised(cells, names.COLUMNS).keys():
                    while not cells[-1].strip():
                        cells.pop()
                    return number, delimiter, cells
    raise InvalidInput(_NO_HEADER)


def _message(row: dict[str, str]) -> dict[str, Any]:
    role, at, date = (row.get(key, "").strip() for key in ("role", "at", "date"))
    if not role:
        raise InvalidInput("the row has no role")
    text = "" if (text := row["content"].strip()) in ("NULL", r"\N") else text  # "None" may well be an answer
    ids = {key: names.cell_id(row[key], key) for key in ("user_id", "session_id", "id") if key in row}
    return ids | {"role": role, "content": text, "at": names.dated(date, at) or None}
