"""The results as Markdown."""

from benchmarks.peers.workloads import PAUSE, WINDOW


def around(row, turn):
    """Input tokens a turn, over the turns that lead up to `turn`."""
    return sum(call["input"] for call in row["each"] if turn - WINDOW < call["turn"] <= turn) / WINDOW


def _figure(key, digits=0):
    return lambda row: f"{row[key]:,.{digits}f}"


WHO = {"System": lambda row: row["system"], "Keeps": lambda row: ", ".join(row["keeps"])}
KEPT = {"Stored": lambda row: f"{row['kept']} of {row['told']}"}
TOKENS = {
    "Calls": _figure("calls"),
    "Input tokens a turn": _figure("input_tokens"),
    "Output tokens a turn": _figure("output_tokens"),
}
COST = (
    WHO
    | {"Handed over": lambda row: row["mode"].replace("batched", "every turn, batched")}
    | TOKENS
    | {"Embedded tokens a turn": _figure("embedded_tokens"), "CPU ms a turn": _figure("cpu_ms", 1)}
    | KEPT
)
AT_REST = WHO | {
    "Resuming the last session, p50 ms": _figure("read_ms", 2),
    "Starting a new one, p50 ms": _figure("read_new_ms", 2),
    "Idle, CPU ms a second": _figure("idle_ms", 1),
}
GROWTH = WHO | {
    "Halfway": lambda row: f"{around(row, row['turns'] // 2):,.0f}",
    "At the end": lambda row: f"{around(row, row['turns']):,.0f}",
    "Growth": lambda row: f"{around(row, row['turns']) / around(row, row['turns'] // 2) - 1:+.0%}",
    **KEPT,
}
PACED = {
    "Conversation": lambda row: row["conversation"],
    "Turns": _figure("turns"),
    **TOKENS,
    "Largest call": lambda row: f"{max(call['input'] for call in row['each']):,}",
    **KEPT,
}
BATCHED = ("batched", "once a session")
TABLES = [
    ("Chat, a call a session", "chat", BATCHED, COST),
    ("Chat, a call after every turn", "chat", ["every turn"], COST),
    ("The read at the start of a session, and idling", "chat", ["every turn"], AT_REST),
    ("Long replies with code, a call a session", "code", BATCHED, COST),
    ("Long replies with code, a call after every turn", "code", ["every turn"], COST),
    (f"A 1,000-turn session: input tokens of one turn's calls, mean of {WINDOW} turns", "long", ["sampled"], GROWTH),
    (f"Afterword's defaults with {PAUSE} s between turns, and no flush", "paced", ["paced"], PACED),
]


def markdown(rows):
    lines = []
    for title, workload, modes, columns in TABLES:
        if chosen := [row for row in rows if row["workload"] == workload and row["mode"] in modes]:
            cells = [[cell(row) for cell in columns.values()] for row in chosen if "stopped_after" not in row]
            lines += [f"### {title}", ""]
            lines += [f"| {' | '.join(line)} |" for line in [columns, ["---"] * len(columns), *cells]]
            lines += [
                f"\n{row['system']} ({', '.join(row['keeps'])}) was stopped after {row['stopped_after']} s."
                for row in chosen
                if "stopped_after" in row
            ]
            lines.append("")
    return "\n".join(lines)
