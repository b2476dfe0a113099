"""CSV and TSV, a message to a row. The header is the first line to name a role and a text; it sets the delimiter."""

import csv
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any, TextIO

from afterword.errors import InvalidInput
from afterword_worker.files import names
from afterword_worker.files.items import MAX_RECORD_CHARS, TOO_LONG, UNDECODABLE, Item, Report, is_decoded

_TITLE_LINES, _HEADER_CHARS = 30, 20_000
_NO_HEADER = (
    "neither JSON nor a table with a header; a table needs the columns role and text, and may have user, session "
    "and time"
)


def read_table(file: TextIO, name: str, report: Report) -> Iterator[Item]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_CHARS))
    above, delimiter, header = _header(file)
    columns = {key: header.index(title) for key, title in names.recognised(header, names.COLUMNS).items()}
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
        try:
            if not is_decoded(whole):
                raise InvalidInput(UNDECODABLE)
            if len(cells) <= max(columns["role"], columns["content"]) or "".join(cells[len(header) :]).strip():
                raise InvalidInput(
                    f"{len(cells)} cells under a header of {len(header)}; a text with {delimiter!r} or a line break "
                    "must be in quotes"
                )
            yield Item(place, _message({key: cells[at] for key, at in columns.items() if at < len(cells)}), size)
        except InvalidInput as error:
            report(place, str(error))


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
    if date and len(at.partition(":")[0]) <= 2:  # the date and the time of day have a column each
        at = f"{date} {at}"
    ids = {key: names.cell_id(row[key], key) for key in ("user_id", "session_id", "id") if key in row}
    return ids | {"role": names.ROLES.get(role.lower(), role), "content": row["content"].strip(), "at": at or None}
