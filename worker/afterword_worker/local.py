"""`local/<Hugging Face id or folder>`: a model that the worker runs itself, as a litellm provider.

mistralrs holds Python's global lock for as long as it loads, which would stop every thread and event loop of the
application for most of a minute. So the weights live in a child process that starts and ends with the worker.
"""

import asyncio
import json
import sys
from contextvars import ContextVar
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from afterword.litellm_import import litellm

# isort: split
from litellm.llms.custom_llm import CustomLLM
from litellm.utils import custom_llm_setup

from afterword.errors import ConfigError

PREFIX = "local/"
current: ContextVar["LocalEngine"] = ContextVar("local_engine")  # litellm's providers are global, and engines are not


class LocalEngine:
    def __init__(self, name: str) -> None:
        if not find_spec("mistralrs"):
            raise ConfigError(
                f"the model {name} needs the extra `local`; in Afterword's folder: pip install '.[local]'"
            )
        self.name = name
        self.context_tokens: int | None = None
        self._process: asyncio.subprocess.Process | None = None
        self._one_at_a_time = asyncio.Lock()

    async def start(self) -> None:
        script = str(Path(__file__).with_name("local_process.py"))
        pipes: dict[str, Any] = {"stdin": asyncio.subprocess.PIPE, "stdout": asyncio.subprocess.PIPE, "limit": 2**24}
        # In a session of its own, so that Ctrl-C reaches the worker alone and it can finish the call in hand.
        self._process = await asyncio.create_subprocess_exec(
            sys.executable, "-P", script, self.name.removeprefix(PREFIX), start_new_session=True, **pipes
        )
        ready = await self._answer()
        if "error" in ready:
            await self.stop()
            raise ConfigError(f"cannot load the model {self.name}: {ready['error']}")
        self.context_tokens = ready["context_tokens"]

    async def stop(self) -> None:
        if process := self._process:
            self._process = None
            if process.returncode is None:
                process.kill()
            await process.communicate()

    async def complete(self, request: dict[str, Any]) -> dict[str, Any]:
        async with self._one_at_a_time:
            try:
                if self._process is None or self._process.returncode is not None:
                    await self.start()
                assert self._process and self._process.stdin
                self._process.stdin.write(json.dumps(request).encode() + b"\n")
                return await self._answer()
            except asyncio.CancelledError:  # its answer would be taken for the next call's
                await self.stop()
                raise

    async def _answer(self) -> dict[str, Any]:
        assert self._process and self._process.stdout
        line = await self._process.stdout.readline()
        return dict(json.loads(line)) if line else {"error": "its process ended, most likely for lack of memory"}


class _Provider(CustomLLM):
    async def acompletion(self, *_: Any, **given: Any) -> Any:
        model, messages, options = given["model"], given["messages"], given["optional_params"]
        answer = await current.get().complete(
            {
                "messages": messages,
                "schema": options["response_format"]["json_schema"]["schema"],
                "max_tokens": options.get("max_tokens"),
                "temperature": options.get("temperature", 0),
            }
        )
        if answer.get("too_long"):
            raise litellm.exceptions.ContextWindowExceededError(answer["error"], model, "local")
        if "error" in answer:
            raise litellm.exceptions.InternalServerError(answer["error"], "local", model)
        choice = {"message": {"role": "assistant", "content": answer["text"]}, "finish_reason": answer["finish_reason"]}
        return litellm.ModelResponse(model=model, choices=[choice], usage=answer["usage"])


litellm.custom_provider_map.append({"provider": "local", "custom_handler": _Provider()})
custom_llm_setup()  # type: ignore[no-untyped-call]
