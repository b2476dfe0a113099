"""LangChain and LangGraph: middleware for `create_agent`, two runnables for a graph built by hand, and tools."""

from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any

from langchain.agents.middleware import AgentMiddleware, AgentState, ModelRequest, ModelResponse
from langchain_core.messages import AnyMessage, SystemMessage, convert_to_messages
from langchain_core.runnables import Runnable, RunnableConfig, RunnableLambda, ensure_config
from langchain_core.runnables.config import run_in_executor
from langchain_core.tools import BaseTool, ToolException
from langgraph.runtime import Runtime, get_runtime

from afterword.adapters.session import AnyMemory, SessionMemory
from afterword.adapters.turns import Turn
from afterword.errors import InvalidInput
from afterword.tools import definitions


class AfterwordMiddleware(AgentMiddleware[AgentState[Any], Any]):
    """One serves all users: each run names its own. Memory goes to the model, and never into the graph's state."""

    def __init__(self, memory: AnyMemory, **options: Any) -> None:
        self._memory, self._options = memory, options

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        session, turn = self._session(request.runtime), Turn.last_of(request.state["messages"])
        response = handler(request.override(messages=_told(session, request.messages)))
        if _goes_on(response):
            session.record(turn, resumes=turn.has_results)
        return response

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
    ) -> ModelResponse[Any]:
        session, turn = self._session(request.runtime), Turn.last_of(request.state["messages"])
        response = await handler(request.override(messages=await session.awaited(_told, session, request.messages)))
        if _goes_on(response):
            await session.awaited(session.record, turn, resumes=turn.has_results)
        return response

    def after_agent(self, state: AgentState[Any], runtime: Runtime[Any]) -> None:
        turn = Turn.last_of(state["messages"])
        self._session(runtime).record(turn, resumes=turn.has_results)

    async def aafter_agent(self, state: AgentState[Any], runtime: Runtime[Any]) -> None:
        session, turn = self._session(runtime), Turn.last_of(state["messages"])
        await session.awaited(session.record, turn, resumes=turn.has_results)

    def _session(self, runtime: Runtime[Any]) -> SessionMemory[Any]:
        return _session(self._memory, self._options, ensure_config(), runtime.context)


def recall(memory: AnyMemory, **options: Any) -> Runnable[Any, list[AnyMessage]]:
    """Messages, a prompt's value or a state in; messages with memory out. As in `recall(memory) | model`."""

    def recall(given: Any, config: RunnableConfig) -> list[AnyMessage]:
        return _told(_session(memory, options, config, _context()), _messages(given))

    return RunnableLambda(recall)


def remember(memory: AnyMemory, **options: Any) -> Runnable[Any, dict[str, Any]]:
    """A node that stores the last turn of the state's `messages`, and changes nothing."""

    def remember(state: Any, config: RunnableConfig) -> dict[str, Any]:
        _session(memory, options, config, _context()).record(Turn.last_of(_messages(state)))
        return {}

    return RunnableLambda(remember)


def tools(
    memory: AnyMemory, *, read_only: bool = False, without: Collection[str] = (), **options: Any
) -> list[BaseTool]:
    """The memory tools. Each run names its user and session, as it does for the middleware."""

    class MemoryTool(BaseTool):
        def _run(self, /, **arguments: Any) -> str:
            result = _session(memory, options, ensure_config(), _context()).tools().call(self.name, arguments)
            if result.is_error:
                raise ToolException(result.text)
            return result.text

        async def _arun(self, /, **arguments: Any) -> str:
            return await run_in_executor(None, lambda: self._run(**arguments))

    return [
        MemoryTool(name=own.name, description=own.description, args_schema=own.schema(), handle_tool_error=True)
        for own in definitions(read_only=read_only, without=without)
    ]


def _told(session: SessionMemory[Any], messages: Sequence[AnyMessage]) -> list[AnyMessage]:
    text = session.background(Turn.last_of(messages)).text
    place = next((index for index, message in enumerate(messages) if message.type != "system"), len(messages))
    return [*messages[:place], *([SystemMessage(text)] if text else []), *messages[place:]]


def _goes_on(response: ModelResponse[Any]) -> bool:
    """The turn so far is stored at each step: the loop may fail, wait for approval, or summarise it away."""
    return any(getattr(message, "tool_calls", None) for message in response.result)


def _messages(given: Any) -> Any:
    if isinstance(given, Mapping):
        given = given["messages"]
    return convert_to_messages([given] if isinstance(given, str) else getattr(given, "messages", given))


def _context() -> object:
    with suppress(RuntimeError, KeyError):  # outside a graph
        return getattr(get_runtime(), "context", None)
    return None


def _session(memory: AnyMemory, options: dict[str, Any], config: RunnableConfig, context: object) -> SessionMemory[Any]:
    """What the adapter was made with comes first, then the run's context, then its `configurable`."""

    def find(*keys: str) -> Any:
        for key in keys:
            own = context.get(key) if isinstance(context, Mapping) else getattr(context, key, None)
            for value in (options.get(key), own, config.get("configurable", {}).get(key)):
                if value is not None:
                    return value
        example = '{"configurable": {"user_id": "ada", "thread_id": "s1"}}'
        raise InvalidInput(f"this run has no {keys[-1]}; put it in the run's context, or invoke with {example}")

    names = {"user_id": find("user_id"), "session_id": find("session_id", "thread_id")}
    return SessionMemory(memory, **options | names)
