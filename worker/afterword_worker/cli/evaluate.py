"""`afterword eval`."""

import logging
import sys
from hashlib import sha256
from pathlib import Path
from typing import Any

import click

from afterword.config import load_settings
from afterword.errors import ConfigError, InvalidInput, choices
from afterword.profile.lines import shown
from afterword.text import plural, to_json
from afterword_worker.cli import options
from afterword_worker.cli.output import dollars, echo_json, printable, start_logging, table

_LISTED = 30


@click.command("eval")
@click.argument("file", type=click.Path(path_type=Path))
@options.spec
@options.default_spec
@click.option("--each-turn", is_flag=True, help="Make a call after every turn.  [default: whole conversations]")
@click.option("--limit", type=click.IntRange(1), help="Only the first so many conversations.")
@click.option(
    "--output", "-o", type=click.Path(path_type=Path), help="The run's file.  [default: named after the setup]"
)
@click.option(
    "--compare", type=click.Path(path_type=Path), help="FILE is an earlier run; compare this later one with it."
)
@options.as_json
def eval_(
    file: Path,
    spec: str,
    each_turn: bool,
    limit: int | None,
    output: Path | None,
    compare: Path | None,
    as_json: bool,
    **given: Any,
) -> None:
    """Measure how right a spec's profiles are on the labelled conversations in FILE. Running it again resumes."""
    from afterword_worker.evaluation import cases, running, runs, scoring
    from afterword_worker.plan import Plan

    if compare:
        found = scoring.compare(runs.read_run(file)[1], runs.read_run(compare)[1])
        if not found["after"]["conversations"]:
            raise InvalidInput("the two runs have no labelled conversation in common")
        return echo_json(found) if as_json else _compared(found, file, compare)
    start_logging(logging.WARNING)
    if spec not in (settings := load_settings(**given)).specs:
        raise ConfigError(f"unknown spec {spec!r}; {choices(spec, settings.specs)}")
    plan = Plan(spec, settings)
    if not (model := plan.spec.model):
        raise ConfigError(f"no model is set for the spec {spec!r}; give --model")
    wanted = cases.read_cases(file, plan.schema)[:limit]
    rules = sha256(plan.published.to_text().encode()).hexdigest()[:12]
    setup = {"model": model, "prompt": plan.version, "spec": rules, "each_turn": each_turn}
    output = output or Path(f"{file.stem}-{sha256(to_json(setup).encode()).hexdigest()[:6]}.run.jsonl")
    results = {result.digest: result for result in runs.resume(output, setup)}

    if todo := [case for case in wanted if case.digest not in results]:
        own = settings.models.get(model)
        at_once = min((own and own.concurrency) or (1 if model.startswith(("local/", "ollama")) else 8), 8)
        click.echo(f"{plural(len(todo), 'conversation')} to do; the run is kept in {output}.", err=True)
        with click.progressbar(length=len(todo), show_pos=True, file=sys.stderr) as bar:

            def done(result: scoring.Result) -> None:
                runs.keep(output, results.setdefault(result.digest, result))
                bar.update(1)

            cuts = running.each_turn if each_turn else running.whole
            running.run(todo, spec, given, cuts=cuts, at_once=at_once, done=done)
    found = scoring.report([results[case.digest] for case in wanted])
    return echo_json(found | {"model": model, "run": str(output)}) if as_json else _reported(found, model)


def _headline(found: dict[str, Any]) -> dict[str, str]:
    low, high = found["interval"]
    return {
        "exactly right": f"{found['exactly_right']:,} of {found['conversations']:,} (95%: {low:.0%} to {high:.0%})",
        "precision": f"{_rate(found['precision'])} of {found['stored']:,} stored",
        "recall": f"{_rate(found['recall'])} of {found['wanted']:,} wanted",
        "stale values": f"{found['stale']:,}",
        "calls": f"{found['calls']:,} for {plural(found['turns'], 'turn')}",
        "tokens": f"{found['input_tokens']:,} in, {found['output_tokens']:,} out",
        "cost": dollars(found["cost"]),
        "a conversation": f"{found['median_seconds']:g} s, at most {found['longest_seconds']:g} s",
    }


def _reported(found: dict[str, Any], model: str) -> None:
    table(f"Profiles by {model}", _headline(found).items(), styles=("cyan", ""))
    rows = [(name, _rate(of["precision"]), _rate(of["recall"]), of["stale"]) for name, of in found["fields"].items()]
    table("Fields", rows, header=("field", "precision", "recall", "stale"), styles=("cyan", "", "", ""))
    faulted = {(miss["id"], miss["field"], to_json(miss["expected"])) for miss in found["misses"] if not miss["wanted"]}
    misses = [
        (
            miss["id"],
            miss["field"],
            miss["verdict"],
            _value(miss["value"]),
            _value(miss["expected"]),
            miss["quote"] or "",
        )
        for miss in found["misses"]
        if not miss["wanted"] or (miss["id"], miss["field"], to_json(miss["expected"])) not in faulted
    ]
    part = f" (the first {_LISTED} of {len(misses):,}; --json has all)" * (len(misses) > _LISTED)
    header, styles = ("id", "field", "miss", "stored", "expected", "rests on"), ("", "cyan", "", "", "", "dim")
    table(f"Misses{part}", misses[:_LISTED], header=header, styles=styles)
    table("Not digested", [(each["id"], each["error"]) for each in found["errors"]])


def _compared(found: dict[str, Any], *names: Path) -> None:
    before, after = found["before"], found["after"]
    rows = [(key, text, _headline(after)[key]) for key, text in _headline(before).items()]
    for name in sorted(before["fields"] | after["fields"]):
        rates = (side["fields"].get(name, {}) for side in (before, after))
        old, new = (f"precision {_rate(of.get('precision'))}, recall {_rate(of.get('recall'))}" for of in rates)
        rows.append((name, old, new))
    table("Two runs", rows, header=("", *map(printable, map(str, names))), styles=("cyan", "", ""))
    changes = [(kind, f"{len(found[kind]):,}", " ".join(found[kind][:_LISTED])) for kind in ("fixed", "broken")]
    table(f"Changes (luck alone gives as much in {found['chance']:.0%} of cases)", changes, styles=("cyan", "", "dim"))


def _rate(rate: float | None) -> str:
    return "-" if rate is None else f"{rate:.2f}"


def _value(value: Any) -> str:
    return "-" if value is None else shown(value)
