"""OpenTelemetry spans. They cost nothing, not even an import, in a process that does not use OpenTelemetry."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

_MAX_LINKS = 64


class Span:
    def __init__(self, inner: Any = None) -> None:
        self._inner = inner

    @property
    def reference(self) -> str | None:
        """Stored beside the work, so that a later span, in any process, can link to this one."""
        if self._inner is None or not (context := self._inner.get_span_context()).is_valid:
            return None
        return f"{context.trace_id:032x}-{context.span_id:016x}"

    def set(self, attributes: dict[str, Any]) -> None:
        if self._inner is not None:
            self._inner.set_attributes(attributes)

    def link(self, references: Iterable[str | None]) -> None:
        if self._inner is None or not self._inner.is_recording():
            return
        from opentelemetry.trace import SpanContext

        for reference in list(dict.fromkeys(filter(None, references)))[:_MAX_LINKS]:
            trace_id, span_id = reference.split("-")
            self._inner.add_link(SpanContext(int(trace_id, 16), int(span_id, 16), is_remote=True))


@contextmanager
def span(name: str, **attributes: str | int) -> Iterator[Span]:
    if "opentelemetry.trace" not in sys.modules:
        yield Span()
        return
    from opentelemetry import trace

    # An exception's message can quote a user, so only its type is recorded.
    with trace.get_tracer("afterword").start_as_current_span(
        f"afterword.{name}",
        attributes={f"afterword.{key}": value for key, value in attributes.items()},
        record_exception=False,
        set_status_on_exception=False,
    ) as inner:
        try:
            yield Span(inner)
        except Exception as error:
            inner.set_status(trace.StatusCode.ERROR, type(error).__name__)
            raise
