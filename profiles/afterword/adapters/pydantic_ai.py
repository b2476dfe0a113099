"""PydanticAI: a `SessionMemory` is the run's dependency, and the capability `Afterword` puts it to use."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic_ai import AgentRunResult, RunContext, Tool
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.messages import ModelMessage, ModelResponse
from pydantic_ai.models import ModelRequestContext

from afterword.adapters.session import SessionMemory
from afterword.adapters.turns import Turn
from afterword.errors import InvalidInput
from afterword.formats.pydantic_ai import TOOL_CONTENT
from afterword.tools import Definition, definitions

__all__ = ["Afterword", "SessionMemory", "tools"]


@dataclass
class Afterword(AbstractCapability[Any]):
    """Where the dependencies are the application's own class, `select` finds the `SessionMemory` in them."""

    select: Callable[[Any], SessionMemory[Any]] | None = None

    @classmethod
    def get_serialization_name(cls) -> None:
        return None

    def get_instructions(self) -> Any:
        async def memory(ctx: RunContext[Any]) -> str | None:
            session = self._session(ctx)
            return (await session.awaited(session.background, _turn(ctx, ctx.messages))).text or None

        return memory

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, response: ModelResponse
    ) -> ModelResponse:
        """Before a tool loop the question is stored at once: the loop may fail, or compact it away."""
        if response.tool_calls and not (turn := _turn(ctx, ctx.messages)).has_results:
            session = self._session(ctx)
            await session.awaited(session.record, turn)
        return response

    async def after_run(self, ctx: RunContext[Any], *, result: AgentRunResult[Any]) -> AgentRunResult[Any]:
        session, turn = self._session(ctx), _turn(ctx, result.all_messages())
        await session.awaited(session.record, turn, resumes=turn.has_results)
        return result

    def _session(self, ctx: RunContext[Any]) -> SessionMemory[Any]:
        found = self.select(ctx.deps) if self.select else ctx.deps
        if not isinstance(found, SessionMemory):
            raise InvalidInput(
                f"Afterword found {type(found).__name__} in the run's deps; pass deps=SessionMemory(memory, user_id, "
                "session_id), or say where it is: Afterword(lambda deps: deps.memory)"
            )
        return found


def _turn(ctx: RunContext[Any], messages: Sequence[ModelMessage]) -> Turn:
    """Once tools have spoken, only the run's own prompt is the user's: they too can write prompts."""
    history: list[object] = []
    is_answered = has_results = False
    for message in messages:
        if message.run_id != ctx.run_id or isinstance(message, ModelResponse):
            is_answered |= message.run_id == ctx.run_id
            history.append(message)
            continue
        parts: list[object] = []
        asked: list[object] = []
        for part in message.parts:
            has_results |= part.part_kind == "tool-return"
            if part.part_kind != "user-prompt" or not (is_answered or has_results):
                parts.append(part)
            elif not is_answered and part.content == ctx.prompt:
                asked.append(part)
            else:
                parts.append({"part_kind": TOOL_CONTENT, "content": part.content})
        history += [{"kind": "request", "parts": own, "timestamp": message.timestamp} for own in (parts, asked) if own]
    return Turn.last_of(history)


def tools(select: Callable[[Any], SessionMemory[Any]] | None = None, **options: Any) -> list[Tool[Any]]:
    """The memory tools, for the run's `SessionMemory`. A mistake is a result, since retries soon end a run."""

    def tool(own: Definition) -> Tool[Any]:
        async def run(ctx: RunContext[Any], /, **arguments: Any) -> str:
            return (await Afterword(select)._session(ctx).tools().acall(own.name, arguments)).text

        return Tool.from_schema(run, own.name, own.description, own.schema(), takes_ctx=True)

    return [tool(own) for own in definitions(**options)]
