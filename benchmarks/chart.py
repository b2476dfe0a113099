"""Draws the results of benchmarks.peers as an SVG of horizontal bars."""

import argparse
import json
from html import escape
from pathlib import Path

from benchmarks.peers.tables import BATCHED

PANELS = [  # title, the modes of the chat workload that it shows, figure, decimals
    ("Input tokens a turn, called once a session", ["once a session"], "input_tokens", 0),
    ("Input tokens a turn, called after every turn", ["every turn"], "input_tokens", 0),
    ("CPU ms a turn, called once a session", BATCHED, "cpu_ms", 1),
    ("Session read, p50 ms (LangMem's is in memory)", ["every turn"], "read_ms", 2),
]
WIDTH, LABEL, BAR, LINE, GAP = 460, 236, 150, 22, 26
# The background is the page's, so each colour is one that reads on white and on near black.
INK, OURS, THEIRS = "#767d87", "#2f81f7", "#9aa1ab"


def _label(row):
    if row["system"] != "Afterword":
        return row["system"] if row["system"].startswith("Afterword") else f"{row['system']}: {', '.join(row['keeps'])}"
    return "Afterword, enqueue every turn" if row["mode"] == "batched" else f"Afterword: {', '.join(row['keeps'])}"


def _text(x, y, words, more=""):
    return f'<text x="{x:.0f}" y="{y}" {more}>{escape(words)}</text>'


def panel(rows, title, modes, key, decimals):
    """Its lines of SVG, one for each line of the picture. Bars start at zero, the shortest first."""
    rows = [row for row in rows if row["workload"] == "chat" and row["mode"] in modes and key in row]
    # The run without an embedder is shown only where it differs, and once.
    rows = [row for row in rows if "," not in row["system"] or (key, row["mode"]) == ("cpu_ms", "once a session")]
    lines = [_text(0, 14, title, 'font-size="14" font-weight="600"')]
    for number, row in enumerate(sorted(rows, key=lambda row: row[key]), 1):
        y, length = number * LINE + 4, max(BAR * row[key] / max(other[key] for other in rows), 1)
        ours = row["system"].startswith("Afterword")
        ink = f'fill="{OURS}"' if ours else ""
        lines.append(
            _text(LABEL - 8, y + 12, _label(row), f'text-anchor="end" {ink}')
            + f'<rect x="{LABEL}" y="{y}" width="{length:.1f}" height="15" fill="{OURS if ours else THEIRS}"/>'
            + _text(LABEL + length + 6, y + 12, f"{row[key]:,.{decimals}f}", ink)
        )
    return lines


def draw(rows):
    panels, parts, top = [panel(rows, *described) for described in PANELS], [], 4
    for pair in zip(panels[::2], panels[1::2], strict=True):
        for column, lines in enumerate(pair):
            parts += [f'<g transform="translate({column * WIDTH + 4} {top})">', *lines, "</g>"]
        top += max(map(len, pair)) * LINE + GAP
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{2 * WIDTH}" viewBox="0 0 {2 * WIDTH} {top - GAP + 4}" '
        f'role="img" font-family="Helvetica, Arial, sans-serif" font-size="12.5" fill="{INK}">'
    )
    return "\n".join([head, "<title>Afterword and its peers: shorter bars are better</title>", *parts, "</svg>", ""])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="the file that benchmarks.peers --output wrote")
    parser.add_argument("--output", type=Path, default=Path(__file__).parents[1] / "docs/peers.svg")
    arguments = parser.parse_args()
    arguments.output.write_text(draw(json.loads(arguments.results.read_bytes())["rows"]))


if __name__ == "__main__":
    main()
