"""The worker, as an application or the command line starts it."""

import asyncio
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import AsyncExitStack
from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import BaseModel

from afterword.config import DEFAULT_SPEC, load_settings
from afterword.errors import ConfigError
from afterword.logs import logger, trace_of
from afterword.store.database import open_database
from afterword.wakeup import redis_options
from afterword_worker.publishing import publish

if TYPE_CHECKING:
    from afterword_worker.plan import Plan

log = logger("afterword.worker")

_NO_MODEL = """no model is set{}. Give one with --model, AFTERWORD_MODEL or `model` in afterword.toml:
  openai/gpt-4o-mini                          a hosted model, or any other that litellm knows; it needs its API key
  ollama/llama3.2                             a model that Ollama serves
  local/HuggingFaceTB/SmolLM2-1.7B-Instruct   on this machine, with no key; it needs the extra `local`"""


class Worker:
    """Digests pending work for every tenant. Arguments describe the spec `default`; None means as configured.

    In a `with` or `async with` block it runs on a thread of its own, so the application's event loop stays free.
    """

    def __init__(
        self,
        database_url: str | None = None,
        redis_url: str | None = None,
        *,
        model: str | None = None,
        api_base: str | None = None,
        schema: type[BaseModel] | str | os.PathLike[str] | None = None,
        mode: Literal["update", "replace"] | None = None,
        config: str | os.PathLike[str] | None = None,
        health_port: int | None = None,
        health_host: str = "127.0.0.1",
        **settings: Any,
    ) -> None:
        from afterword_worker.plan import Plan

        named: dict[str, Any] = {"model": model, "api_base": api_base, "schema": schema, "mode": mode}
        self._settings = load_settings(config, database_url=database_url, redis_url=redis_url, **named, **settings)
        self._plans = _servable({name: Plan(name, self._settings) for name in self._settings.specs})
        if self._settings.redis_url:
            redis_options(self._settings.redis_url, 0)
        self._database = open_database(self._settings)
        self._health = None if health_port is None else (health_host, health_port)
        self._thread: threading.Thread | None = None
        self._stop: Future[None] = Future()
        self._ended: Future[None] = Future()

    @property
    def specs(self) -> list[str]:
        """The names of the specs that this worker serves."""
        return list(self._plans)

    def publish(self) -> None:
        """Make the specs known to readers. Starting does this too."""
        self._database.write(publish, list(self._plans.values()), self._settings.has_file)

    def start(self) -> None:
        """Returns when the worker is ready, which for a local model is after it has loaded."""
        self._wait(self._launch(burst=False))

    def stop(self) -> None:
        """Calls in flight get 20 s to finish. Pending work stays pending."""
        if thread := self._thread:
            if not self._stop.done():
                self._stop.set_result(None)
            thread.join()
            self._thread = None

    def run(
        self,
        *,
        burst: bool = False,
        progress: Callable[[int], None] | None = None,
        on_ready: Callable[[], None] | None = None,
    ) -> None:
        """Work until `stop` or Ctrl-C. With `burst`, treat all pending work as due, finish it and return."""
        self._wait(self._launch(burst, progress))
        if on_ready:
            on_ready()
        self._wait(self._ended)
        self.stop()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    async def __aenter__(self) -> Self:
        ready = self._launch(burst=False)
        try:
            await asyncio.shield(asyncio.wrap_future(ready))
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.to_thread(self.stop)

    def _wait(self, future: Future[None]) -> None:
        try:
            future.result()
        except BaseException:
            self.stop()
            raise

    def _launch(self, burst: bool, progress: Callable[[int], None] | None = None) -> Future[None]:
        if self._thread:
            raise RuntimeError("this worker is running already")
        ready = Future[None]()
        self._stop, self._ended = Future(), Future()

        def main() -> None:
            try:
                asyncio.run(self._serve(ready, burst, progress))
                self._ended.set_result(None)
            except BaseException as error:
                self._ended.set_exception(error)
                if not ready.done():
                    ready.set_exception(error)
                elif not burst:
                    log.critical("the worker has stopped", extra={"error": trace_of(error)})
            if not ready.done():
                ready.set_result(None)

        self._thread = threading.Thread(target=main, name="afterword-worker", daemon=True)
        self._thread.start()
        return ready

    async def _serve(self, ready: Future[None], burst: bool, progress: Callable[[int], None] | None) -> None:
        from afterword_worker.burst import finish
        from afterword_worker.engine import Engine
        from afterword_worker.services import Services

        engine = Engine(Services(self._settings, self._database), self._plans)
        stop = asyncio.shield(asyncio.wrap_future(self._stop))

        async def until_stopped(*steps: Any) -> None:
            tasks = [asyncio.ensure_future(step) for step in steps]
            done, _ = await asyncio.wait([*tasks, stop], return_when=asyncio.FIRST_COMPLETED)
            for task in tasks:
                task.cancel()
            for task in done:
                task.result()

        async with AsyncExitStack() as stack:
            if self._health:
                from afterword_worker.health import serve

                stack.push_async_callback((await serve(engine, *self._health)).cleanup)
            stack.push_async_callback(engine.stop)
            await asyncio.to_thread(engine.connect_models)  # a spec that cannot run is not published
            await asyncio.to_thread(self.publish)
            await until_stopped(engine.start())
            if not stop.done():
                ready.set_result(None)
                await until_stopped(engine.broken(), *([finish(engine, progress)] if burst else []))


def _servable(plans: dict[str, "Plan"]) -> dict[str, "Plan"]:
    """Where other specs are declared, the default one may go without a model, and is then not served."""
    lacking = [name for name, plan in plans.items() if plan.needs_model and not plan.spec.model]
    if named := [name for name in lacking if name != DEFAULT_SPEC]:
        raise ConfigError(_NO_MODEL.format(f" for the spec {named[0]!r}"))
    if len(lacking) == len(plans):
        raise ConfigError(_NO_MODEL.format(""))
    return {name: plan for name, plan in plans.items() if name not in lacking}
