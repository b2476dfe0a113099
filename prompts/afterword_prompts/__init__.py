"""The prompt templates and their renderer. Users' text is only ever a variable's value, never part of a template."""

from collections.abc import Collection
from importlib.resources import files
from typing import Any

from jinja2 import StrictUndefined, TemplateError, TemplateSyntaxError, meta
from jinja2.sandbox import SandboxedEnvironment

__all__ = ["Template", "TemplateProblem", "built_in"]

_environment = SandboxedEnvironment(undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)


class TemplateProblem(ValueError):
    pass


def built_in(name: str) -> str:
    """The text of `system` or `batch`."""
    return files(__name__).joinpath(f"{name}.txt").read_text("utf-8")


class Template:
    def __init__(self, source: str, place: str, variables: Collection[str]) -> None:
        self.source, self._place = source, place
        try:
            self.uses = meta.find_undeclared_variables(_environment.parse(source))
            self._template = _environment.from_string(source)
        except TemplateSyntaxError as error:
            raise TemplateProblem(f"{place}, line {error.lineno}: {error.message}") from None
        if unknown := sorted(self.uses - set(variables)):
            raise TemplateProblem(f"{place} uses the unknown variable {unknown[0]}; it has {', '.join(variables)}")

    def render(self, **variables: Any) -> str:
        try:
            return self._template.render(variables).strip()
        except TemplateError as error:
            raise TemplateProblem(f"{self._place}: {error.message}") from None
