"""How right a real model's profiles, facts and summaries are. Running it again resumes."""

import argparse
import json
import sys
from itertools import islice
from pathlib import Path
from statistics import mean

from afterword.config import load_settings
from afterword_worker.evaluation import running, runs, scoring
from afterword_worker.plan import Plan
from benchmarks.quality import baseline, measures, sets


class Bench:
    def __init__(self, arguments):
        self.arguments, self.data = arguments, arguments.data

    def some(self, cases, count):
        return list(islice(cases, self.arguments.skip, self.arguments.skip + (self.arguments.limit or count)))

    def digested(self, name, cases, schema=None, cuts=running.whole):
        given = {"model": self.arguments.model, "api_base": self.arguments.api_base}
        if schema:
            given["schema"] = str(file := self.arguments.runs / f"{name}.schema.json")
            file.write_text(json.dumps(schema))

        def run(todo, done):
            running.run(todo, "default", given, cuts=cuts, at_once=self.arguments.at_once, done=done)

        return self._kept(name, Plan("default", load_settings(**given)).version, cases, run)

    def plain(self, name, cases, schema):
        def run(todo, done):
            baseline.run(todo, schema, self.arguments.model, self.arguments.api_base, self.arguments.at_once, done)

        return self._kept(f"{name}-plain", "plain", cases, run)

    def _kept(self, name, prompt, cases, run):
        path = self.arguments.runs / f"{name}.run.jsonl"
        setup = {"model": self.arguments.model, "prompt": prompt}
        results = {result.digest: result for result in runs.resume(path, setup)}

        def done(result):
            runs.keep(path, results.setdefault(result.digest, result))
            print(f"{name}: {len(results)} of {len(cases)}", file=sys.stderr)

        if todo := [case for case in cases if case.digest not in results]:
            run(todo, done)
        return [results[case.digest] for case in cases]


def share(part, whole):
    low, high = scoring.interval(part, whole)
    return f"{part} of {whole} ({low:.0%} to {high:.0%})"


def profiles(name, results):
    found = scoring.report(results)
    right = sum(mark.verdict == "right" for result in results for mark in result.marks)
    return (
        f"{name}: exactly right {share(found['exactly_right'], len(results))}; precision {found['precision']}, "
        f"{share(right, found['stored'])}; recall {found['recall']}; {found['stale']} stale; "
        f"{len(found['errors'])} failed; {found['median_seconds']:.0f} s each"
    )


def woz(bench):
    schema, cases = sets.woz(bench.data)
    cases = bench.some(cases, 100)
    yield profiles("WOZ", bench.digested("woz", cases, schema))
    yield profiles("WOZ, a plain call", bench.plain("woz", cases, schema))


def turns(bench):
    schema, cases = sets.woz(bench.data)
    cases = bench.some(cases, 15)
    yield profiles("WOZ, turn by turn", bench.digested("turns", cases, schema, running.each_turn))
    yield profiles("WOZ, the same ones whole", bench.digested("woz", cases, schema))


def sgd(bench):
    ours, plain = [], []
    for name, schema, cases in islice(sets.sgd(bench.data), 2):
        ours += bench.digested(name, cases := bench.some(cases, 20), schema)
        plain += bench.plain(name, cases, schema)
    yield profiles("SGD", ours)
    yield profiles("SGD, a plain call", plain)


def personas(bench):
    chats, counts = bench.some(sets.personas(bench.data), 20), []
    for (case, own, other), result in zip(chats, bench.digested("personas", [c[0] for c in chats]), strict=True):
        said = " ".join(message.text for message in case.messages if message.role == "user")
        counts.append(measures.attribution([str(mark.value) for mark in result.marks] + result.facts, own, other, said))
    items, told, recalled = (sum(count[key] for count in counts) for key in ("items", "told", "recalled"))
    foreign = [item for count in counts for item in count["foreign"]]
    yield f"Personas: the other's {share(len(foreign), items)} {foreign}; recalled {share(recalled, told)}"


def summaries(bench):
    def thirds(starts):
        turns = [0, *starts]
        return [turns[len(turns) * part // 3] for part in (1, 2)]

    cases, written = zip(*bench.some(sets.dialogsum(bench.data), 20), strict=True)
    rolled, once = (
        list(map(measures.rouge_l, (result.summary for result in bench.digested(name, cases, None, cuts)), written))
        for name, cuts in (("rolled", thirds), ("one-shot", running.whole))
    )
    kept, error = measures.ratio(rolled, once)
    yield f"DialogSum: ROUGE-L {mean(rolled):.3f} rolled, {mean(once):.3f} in one shot: {kept:.0%} ± {error:.0%}"


def main():
    parts = {part.__name__: part for part in (woz, sgd, personas, summaries, turns)}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.quality", description=__doc__)
    add = parser.add_argument
    add("--data", type=Path, required=True, help="a folder with woz2, sgd, synthetic-persona-chat and dialogsum")
    add("--model", default="local/HuggingFaceTB/SmolLM2-1.7B-Instruct")
    add("--api-base")
    add("--at-once", type=int, default=1, help="conversations in flight")
    add("--only", nargs="+", choices=parts, default=list(parts))
    add("--skip", type=int, default=0, help="conversations to pass over at the start of each set")
    add("--limit", type=int, help="conversations of each set")
    add("--runs", type=Path, default=Path("quality-runs"), help="the folder for each conversation's result")
    arguments = parser.parse_args()
    arguments.runs.mkdir(parents=True, exist_ok=True)
    for name in arguments.only:
        for line in parts[name](Bench(arguments)):
            print(line, flush=True)


if __name__ == "__main__":
    main()
