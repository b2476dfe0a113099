"""A spec made ready for work: from a backlog to a prompt, and from a reply to an outcome. It does no I/O after that."""

import re
from dataclasses import dataclass, replace
from hashlib import sha256

from afterword import tokens
from afterword.config import Settings, read_text
from afterword.errors import ConfigError, InvalidInput
from afterword.knowledge.review import KnowledgeReview, Known, local_id
from afterword.policy import policy_of
from afterword.profile.edits import locate
from afterword.profile.evidence import Evidence, Line
from afterword.profile.fold import Change, State, Verdict, nest
from afterword.profile.lines import profile_lines
from afterword.profile.loading import load_schema
from afterword.profile.review import Review
from afterword.profile.words import Text, telling, words
from afterword.spec import describe
from afterword.store import related
from afterword.store.batches import Backlog, Outcome
from afterword.summary import Summary, narrative_words, roll
from afterword.text import one_line, to_json
from afterword_prompts import Template, TemplateProblem, built_in
from afterword_worker import reply
from afterword_worker.batch import Batch, cut
from afterword_worker.reply import Reply, Shape

KNOWN_TOKENS = 800  # of the profile, in a prompt
_VARIABLES = {
    "system": (
        "summary",
        "summary_words",
        "fields",
        "dynamic",
        "language",
        "instructions",
        "only",
        "never",
        "facts",
        "entities",
    ),
    "batch": (
        "messages",
        "known",
        "known_fields",
        "previous_summary",
        "notes",
        "notes_full",
        "summary",
        "profile",
        "fields",
        "facts",
        "known_facts",
    ),
}
_EXAMPLES = re.compile(r"\b(?:e\.?g\b|such as\b|for (?:example|instance)\b|examples?\b|like\b|z\. ?B\.)(.*)", re.I)
_CONTROL = Batch([Line("user", "Hello, can you help me?"), Line("assistant", "Of course.")], [], None, "", 0)


@dataclass(frozen=True)
class Prompt:
    system: str
    user: str
    shape: Shape
    tokens: int

    @property
    def messages(self) -> list[dict[str, str]]:
        return [{"role": "system", "content": self.system}, {"role": "user", "content": self.user}]


class Plan:
    def __init__(self, name: str, settings: Settings) -> None:
        self.name, self.spec = name, settings.specs[name]
        spec = self.spec
        self.schema = load_schema(spec, settings.folder)
        self.published = describe(name, settings, self.schema)
        try:
            self._read_only = [locate(field, self.schema, State()) for field in spec.read_only]
        except InvalidInput as error:
            raise ConfigError(f"read_only of the spec {name!r} has the {error}") from None
        self.policy = policy_of(self.published, settings)
        self.shape = Shape(spec, self.schema, self._read_only)
        if not (spec.history or self.needs_model):
            raise ConfigError(f"the spec {name!r} has history, summary and profile all off, so it would keep nothing")
        try:
            system, self._batch = (self._template(part, settings) for part in ("system", "batch"))
            variables = {
                "summary": spec.summary,
                "facts": spec.facts,
                "entities": spec.entities,
                "summary_words": narrative_words(spec.summary_words),
                "dynamic": self.shape.dynamic,
                "language": spec.language,
                "instructions": spec.instructions.strip(),
                "only": spec.policy.only,
                "never": spec.policy.never,
            }
            self._fields = [reply.describe(slot) for slot in self.shape.slots]
            self._system = system.render(**variables, fields=self._fields)
            self._task = Text("".join(re.findall("(?m)^summary:.*", self._system)))
            schema_text = to_json(self.shape.json_schema)
            self.fixed_tokens = tokens.count(self._system) + tokens.count(schema_text)
            self.control = self._prompt(_CONTROL.transcript(), State(), Summary(), 0, [])
            # What a model might copy. A description's own words are left out, since they may name the choices.
            examples = [match[1] for slot in self.shape.slots if (match := _EXAMPLES.search(slot.description))]
            overrides = [
                part.source for part, key in ((system, "system"), (self._batch, "batch")) if getattr(spec.prompts, key)
            ]
            self._wording = "\n".join([*overrides, spec.instructions, *examples])
        except TemplateProblem as error:
            raise ConfigError(str(error)) from None
        self.version = sha256("".join([self._system, self._batch.source, schema_text]).encode()).hexdigest()[:12]

    @property
    def needs_model(self) -> bool:
        return self.published.learns

    @property
    def max_weight(self) -> int:
        """Twice the size at which a batch falls due, so that falling due by size leaves no sliver behind."""
        return self.spec.batch_tokens * 2

    def prepare(self, backlog: Backlog, max_weight: int, window: int) -> tuple[Batch, Prompt | None]:
        """The next batch, and its prompt within `window` tokens. There is no prompt if there is nothing to learn."""
        summary = self._summary(backlog)
        known_tokens = min(KNOWN_TOKENS, max(window - self.fixed_tokens, 0) // 4)
        batch = cut(backlog.rows, backlog.asked, min(max_weight, window - self.fixed_tokens))
        roles = {line.role for line in batch.lines}
        if not ("user" in roles and self.needs_model) and not ("assistant" in roles and self.spec.summary):
            return batch, None
        while True:
            facts = related.fitting(backlog.facts, min(related.budget(batch.weight), known_tokens // 2))
            prompt = self._prompt(batch.transcript(), backlog.known, summary, known_tokens, facts)
            if prompt.tokens <= window or not batch.can_split:
                return replace(batch, facts=facts), prompt
            batch = cut(
                backlog.rows, backlog.asked, min(batch.weight - (prompt.tokens - window), batch.weight * 9 // 10)
            )

    def conclude(self, backlog: Backlog, batch: Batch, answer: Reply | None, session_id: str, model: str) -> Outcome:
        verdict, summary = Verdict([], []), None
        if answer and not backlog.rows[0].summary_only:
            evidence = Evidence(batch.lines, batch.asked, self._wording)
            if self.spec.profile:
                known = replace(backlog.known, pins=backlog.known.pins + self._read_only)
                review = Review(self.schema, known, evidence, session_id, self.spec.max_dynamic_fields)
                verdict = review.run(answer.proposals)
            more = KnowledgeReview(batch.facts, evidence, session_id, translated=bool(self.spec.language))
            changes, dropped = more.run(answer.knowledge)
            verdict = self.policy.enforced(Verdict(verdict.changes + changes, verdict.dropped + dropped))
        if answer and self.spec.summary:
            said = None if self.spec.language else "\n".join(line.text for line in batch.lines)
            old = self._summary(backlog)
            narrative = "" if self._task.find(answer.summary) else answer.summary  # small models copy it
            rolled = roll(old, narrative, answer.notes, answer.settled, said, self.spec.summary_words)
            summary = self.policy.censored(rolled).text
        source = {"model": model, "prompt_version": self.version}
        return Outcome(batch.finished, batch.progress, summary, batch.open_question, verdict, source)

    def _summary(self, backlog: Backlog) -> Summary:
        return Summary.parse(backlog.summary_text if self.spec.summary else None)

    def _prompt(self, transcript: str, known: State, summary: Summary, known_tokens: int, facts: list[Known]) -> Prompt:
        values = self.schema.visible(known.values, known.fields)
        lines = profile_lines(nest(values), None)
        if not tokens.fits("\n".join(lines), known_tokens):
            # Lists lose their first items, so those that the batch speaks of go last: they may be taken back.
            said = Text(transcript)
            values.sort(key=lambda v: (v.op == "add" and all(map(said.has, telling(words(str(v.value))))), v.at))
            lines = profile_lines(nest(values), known_tokens)
        in_use = {value.path for value in values}
        user = self._batch.render(
            messages=transcript,
            summary=self.spec.summary,
            profile=self.spec.profile,
            fields=self._fields,
            facts=self.spec.facts,
            known="\n".join(lines),
            known_fields=[_field(field) for field in known.fields if field.path in in_use and self.shape.dynamic],
            known_facts=[f"{local_id(number)}: {one_line(fact.text)}" for number, fact in enumerate(facts, 1)],
            previous_summary=summary.narrative,
            notes=summary.notes,
            notes_full=bool(summary.notes) and summary.is_crowded(self.spec.summary_words),
        )
        return Prompt(self._system, user, self.shape, self.fixed_tokens + tokens.count(user))

    def _template(self, part: str, settings: Settings) -> Template:
        path = getattr(self.spec.prompts, part)
        source = read_text(settings.folder / path, f"the {part} prompt") if path else built_in(part)
        template = Template(source, path or f"{part}.txt", _VARIABLES[part])
        if part == "batch" and "messages" not in template.uses:
            raise ConfigError(f"{path} does not use {{{{ messages }}}}, so the model would never see the conversation")
        return template


def _field(field: Change) -> str:
    return f"{field.path[0]} ({field.value['type']}): {field.value['description']}"
