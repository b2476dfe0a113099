"""One plain "fill in this profile" call for each conversation, whose answer is believed."""

import asyncio
import time

from afterword.config import ModelSettings, load_settings
from afterword.profile.review import is_nothing
from afterword_worker.evaluation.scoring import Result, Stored, mark
from afterword_worker.faults import Fault
from afterword_worker.llm import Model
from afterword_worker.plan import Prompt


class _Shape:
    def __init__(self, schema):
        fields = schema["properties"]
        self.listing = "\n".join(
            f"- {name}: {node['description']}" + (f" ({' | '.join(node['enum'])})" if "enum" in node else "")
            for name, node in fields.items()
        )
        slots = {name: {"anyOf": [node, {"type": "null"}]} for name, node in fields.items()}
        self.json_schema = {"title": "Memory", "type": "object", "properties": slots, "required": list(slots)}
        self.json_schema["additionalProperties"] = False

    def read(self, data):
        return [Stored(name, value) for name, value in data.items() if value and not is_nothing(str(value))]


def run(cases, schema, name, api_base, at_once, done):
    model = Model(name, api_base, load_settings().models.get(name, ModelSettings()))
    asyncio.run(_run(iter(cases), _Shape(schema), model, at_once, done))


async def _run(cases, shape, model, at_once, done):
    async def work():
        for case in cases:
            done(await _ask(case, shape, model))

    try:
        await asyncio.gather(*(work() for _ in range(at_once)))
    finally:
        if model.engine:
            await model.engine.stop()


async def _ask(case, shape, model):
    system = f"Fill in this profile of the user from the conversation, as JSON. Use null if unknown.\n{shape.listing}"
    said = "\n".join(f"{message.role}: {message.text}" for message in case.messages)
    started, spends, stored, error = time.monotonic(), [], [], None
    try:
        stored = await model.ask(Prompt(system, said, shape, 0), model.modes[0], 0, spends.append)
    except Fault as fault:
        if not spends:  # the model was not reached, which is no verdict on it
            raise
        error = str(fault)
    usage = {key: getattr(spends[0], key) for key in ("input_tokens", "output_tokens")}
    seconds = time.monotonic() - started
    return Result(case.id, case.digest, mark(case, stored), calls=1, seconds=seconds, error=error, **usage)
