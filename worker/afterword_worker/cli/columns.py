"""Rows of text in columns. Rich's own `Table` takes over a millisecond a row, which is seconds for a history."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest

from rich.cells import cell_len
from rich.console import Console
from rich.style import Style
from rich.text import Text

_GAP = "  "
Row = tuple[Sequence[str], Sequence[str]]  # its cells and their styles


def laid_out(out: Console, rows: Sequence[Row], room: int) -> Iterator[str]:
    """Where there is too little room, the widest columns are wrapped."""
    needs = [max(map(_width, column)) for column in zip(*(cells for cells, _ in rows), strict=True)]
    room -= len(_GAP) * (len(needs) - 1)
    widest = max((most for most in range(1, room + 1) if sum(min(need, most) for need in needs) <= room), default=2)
    widths = [min(need, max(widest, 2)) for need in needs]  # some characters take two cells
    for cells, styles in rows:
        wrapped = (_wrapped(out, cell, width) for cell, width in zip(cells, widths, strict=True))
        for parts in zip_longest(*wrapped, fillvalue=""):
            yield _GAP.join(
                paint(out, part, style) + " " * (width - cell_len(part))
                for part, style, width in zip(parts, styles, widths, strict=True)
            )


def paint(out: Console, text: str, style: str) -> str:
    return Style.parse(style).render(text) if style and out.color_system and not out.no_color else text


def _width(cell: str) -> int:
    return max(map(cell_len, cell.expandtabs().split("\n")))


def _wrapped(out: Console, cell: str, width: int) -> list[str]:
    if cell.isprintable() and cell_len(cell) <= width:
        return [cell]
    return [line.plain.rstrip() for line in Text(cell).wrap(out, max(width, 1), overflow="fold")]
