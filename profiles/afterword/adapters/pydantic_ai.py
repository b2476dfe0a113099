"""PydanticAI: a `SessionMemory` is the run's dependency, and the capability `Afterword` puts it to use."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pydantic_ai import AgentRunResult, RunContext, Tool
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.messages import ModelResponse
from pydantic_ai.models import ModelRequestContext

from afterword.adapters.session import SessionMemory
from afterword.adapters.turns import Turn
from afterword.errors import InvalidInput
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
            return (await session.awaited(session.background, Turn.last_of(ctx.messages))).text or None

        return memory

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, response: ModelResponse
    ) -> ModelResponse:
        """Before a tool loop the question is stored at once: the loop may fail, or compact it away."""
        if response.tool_calls and not (turn := Turn.last_of(ctx.messages)).has_results:
            session = self._session(ctx)
            await session.awaited(session.record, turn)
        return response

    async def after_run(self, ctx: RunContext[Any], *, result: AgentRunResult[Any]) -> AgentRunResult[Any]:
        session, turn = self._session(ctx), Turn.last_of(result.all_messages())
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


def tools(select: Callable[[Any], SessionMemory[Any]] | None = None, **options: Any) -> list[Tool[Any]]:
    """The memory tools, for the run's `SessionMemory`. A mistake is a result, since retries soon end a run."""

    def tool(own: Definition) -> Tool[Any]:
        async def run(ctx: RunContext[Any], /, **arguments: Any) -> str:
            return (await Afterword(select)._session(ctx).tools().acall(own.name, arguments)).text

        return Tool.from_schema(run, own.name, own.description, own.schema(), takes_ctx=True)

    return [tool(own) for own in definitions(**options)]
