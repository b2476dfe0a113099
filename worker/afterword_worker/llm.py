"""One structured call: instructor on litellm. Neither retries here; the one retry layer is `recovery`.

Importing this module takes seconds, so only a worker that is starting does.
"""

import asyncio
import json
import os
import re
from collections.abc import Callable
from functools import cache, partial
from typing import Any

from afterword.litellm_import import litellm

# isort: split
import instructor
from instructor import Mode
from instructor.core import IncompleteOutputException, InstructorRetryException
from instructor.utils import extract_json_from_codeblock
from pydantic import model_validator

from afterword import tokens
from afterword.config import ModelSettings
from afterword.errors import ConfigError
from afterword.store.spending import Spend
from afterword.text import clean_json, to_json
from afterword_worker import local
from afterword_worker.batch import SMALLEST_PART
from afterword_worker.faults import Fault, Kind, classify
from afterword_worker.plan import Plan, Prompt
from afterword_worker.reply import Reply, Shape

_UNKNOWN_WINDOW = 8192
_OTHER_TOKENIZERS = 0.75  # prompts are counted in cl100k_base; a model's own tokenizer may need a third more
_THOUGHTS = re.compile(r"\s*<(think|thinking|reasoning)>.*?(</\1>|\Z)", re.S)

_loads = partial(json.loads, strict=False, parse_constant=lambda _: None)


class Model:
    def __init__(self, name: str, api_base: str | None, settings: ModelSettings) -> None:
        self.name, self.settings = name, settings
        self.engine = local.LocalEngine(name) if name.startswith(local.PREFIX) else None
        # Ollama's plain endpoint ignores the model's chat template.
        self._target = re.sub("^ollama/", "ollama_chat/", name)
        self._is_ollama = self._target.startswith("ollama_chat/")
        self._api_base = settings.api_base or api_base
        self._api_key = settings.api_key(name)
        self._info: dict[str, Any] = {} if self.engine else self._look_up()

        nearby = bool(self.engine) or self._is_ollama
        self.concurrency = settings.concurrency or (1 if nearby else None)
        self.timeout = settings.timeout_seconds or (900 if nearby else 120)
        self.modes = [Mode.JSON_SCHEMA, Mode.TOOLS, Mode.MD_JSON]
        if self.engine:
            self.modes = [Mode.JSON_SCHEMA]
        elif self._info and not self._info.get("supports_response_schema"):
            self.modes = self.modes[1 if self._info.get("supports_function_calling") else 2 :]
        prices = [self._info.get(f"{side}_cost_per_token", 0 if nearby else None) for side in ("input", "output")]
        given = [settings.input_price, settings.output_price]
        self.prices = [price if own is None else own / 1e6 for own, price in zip(given, prices, strict=True)]

    @property
    def context_tokens(self) -> int:
        known = self.engine.context_tokens if self.engine else self._info.get("max_input_tokens")
        return self.settings.context_tokens or known or _UNKNOWN_WINDOW

    @property
    def output_tokens(self) -> int:
        """A reasoning model spends part of this on thinking."""
        wanted = 12_000 if self._info.get("supports_reasoning") else 3000
        most = min(self._info.get("max_output_tokens") or wanted, self.context_tokens // 4)
        return self.settings.output_tokens or min(wanted, most, (self.settings.tokens_per_minute or 10**9) // 3)

    @property
    def window(self) -> int:
        """The tokens that a prompt may take."""
        whole = min(self.context_tokens, self.settings.tokens_per_minute or self.context_tokens)
        return int((whole - self.output_tokens) * _OTHER_TOKENIZERS)

    def pricing(self, plan: Plan) -> dict[str, Any]:
        """What an estimate needs to know of a call's size and price."""
        batch = max(min(plan.max_weight, self.window - plan.fixed_tokens), SMALLEST_PART)
        return {"model": self.name, "prices": self.prices, "prompt_tokens": plan.fixed_tokens, "batch_tokens": batch}

    def cost(self, input_tokens: int, output_tokens: int) -> float:
        return input_tokens * (self.prices[0] or 0) + output_tokens * (self.prices[1] or 0)

    async def ask(self, prompt: Prompt, mode: Mode, temperature: float, spent: Callable[[Spend], None]) -> Reply:
        """`spent` hears of every call that was answered, whether or not the answer is of use."""

        async def complete(**request: Any) -> Any:
            if self.engine:
                local.current.set(self.engine)
            response = await litellm.acompletion(**request)
            spent(spend := self._spend(response, prompt))
            if self._is_ollama and spend.input_tokens >= self.context_tokens - 8:  # it cuts a prompt short silently
                raise Fault(Kind.TOO_LONG, "the batch is too long for the model")
            _tidy(response, mode)
            return response

        options: dict[str, Any] = {"model": self._target, "max_tokens": self.output_tokens, "timeout": self.timeout}
        options |= {"num_retries": 0, "drop_params": True}
        options |= {key: value for key, value in (("api_base", self._api_base), ("api_key", self._api_key)) if value}
        options |= {} if self._info.get("supports_reasoning") else {"temperature": temperature}
        options |= {"num_ctx": self.context_tokens} if self._is_ollama else {}
        client = instructor.from_litellm(complete, mode=mode, async_client=True)
        try:
            async with asyncio.timeout(self.timeout + 5):  # litellm's own timeout starts anew with each byte
                messages: Any = prompt.messages
                # No context= here: with one, instructor would render the user's text as a template.
                parsed = await client.create(
                    _response_model(prompt.shape), messages, max_retries=0, **(options | self.settings.options)
                )
        except IncompleteOutputException:
            raise Fault(Kind.GARBLED, "the reply was cut off at the token limit") from None
        except TimeoutError as error:
            raise classify(error, self._api_key) from None
        except InstructorRetryException as error:  # it holds the prompt and the key, so it goes no further
            if isinstance(cause := error.__cause__ or error, Fault):
                raise cause from None
            if error.failed_attempts:
                raise Fault(Kind.GARBLED, "the reply was not in the form asked for") from None
            raise classify(cause, self._api_key) from None
        reply: Reply = parsed.reply
        return reply

    def _look_up(self) -> dict[str, Any]:
        try:
            _, provider, *_ = litellm.get_llm_provider(self._target)
        except litellm.exceptions.BadRequestError:
            if not self._api_base:
                raise ConfigError(
                    f"no provider is known for the model {self.name!r}; name it as provider/model, as in "
                    "openai/gpt-4o-mini, ollama/llama3.2 or local/HuggingFaceTB/SmolLM2-1.7B-Instruct"
                ) from None
            self._target, provider = f"openai/{self.name}", "openai"
        if provider == "openai" and self._api_base and not os.environ.get("OPENAI_API_KEY"):
            self._api_key = self._api_key or "none"  # the SDK insists on one, though such a server may not
        try:
            return {} if self._is_ollama else dict(litellm.get_model_info(self._target))
        except Exception:  # litellm raises a plain Exception for a model that it has no entry for
            return {}

    def _spend(self, response: Any, prompt: Prompt) -> Spend:
        usage = getattr(response, "usage", None)
        input_tokens = getattr(usage, "prompt_tokens", 0) or prompt.tokens
        output_tokens = getattr(usage, "completion_tokens", 0) or tokens.count(_said(response))
        own_prices = self.settings.input_price is not None or self.settings.output_price is not None
        billed = None if own_prices else response._hidden_params.get("response_cost")  # it knows of cached tokens
        return Spend(self.name, input_tokens, output_tokens, billed or self.cost(input_tokens, output_tokens))


@cache
def _response_model(shape: Shape) -> Any:
    schema = to_json(shape.json_schema)

    class Memory(instructor.OpenAISchema):
        """Record the update to memory."""

        reply: Any

        @classmethod
        def model_json_schema(cls, *_: Any, **__: Any) -> dict[str, Any]:
            return dict(json.loads(schema))  # a copy, since providers' adapters change it

        @model_validator(mode="before")
        @classmethod
        def _read(cls, data: Any) -> dict[str, Reply]:
            return {"reply": shape.read(data)}

    return Memory


def _said(response: Any) -> str:
    if not response.choices:
        return ""
    message = response.choices[0].message
    return str((message.tool_calls[0].function.arguments if message.tool_calls else message.content) or "")


def _tidy(response: Any, mode: Mode) -> None:
    """Put the reply's final JSON object where instructor looks in this mode, wherever the model left it."""
    if response.choices and response.choices[0].finish_reason == "length":
        return
    said = _said(response)
    said = said[thoughts.end() :] if (thoughts := _THOUGHTS.match(said)) else said
    if not said.strip():
        raise Fault(Kind.GARBLED, "the reply was empty")
    try:
        # Control characters become escapes, since models write them raw inside strings; JSON's own spacing stays.
        said = re.sub(r"[\x00-\x08\x0b\x0c\x0e-\x1f]", lambda match: f"\\u{ord(match[0]):04x}", said)
        try:
            data = _loads(said)
        except json.JSONDecodeError:
            data = _loads(extract_json_from_codeblock(said))
        text = to_json(clean_json(data))
    except (ValueError, RecursionError):
        raise Fault(Kind.GARBLED, "the reply was not JSON") from None
    call = {"id": "call", "type": "function", "function": {"name": "Memory", "arguments": text}}
    response.choices[0].message = litellm.Message(content=text, tool_calls=[call] if mode is Mode.TOOLS else None)
