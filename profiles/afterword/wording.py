"""The template of the context block: paragraphs, each left out when its placeholders are empty."""

import re
from string import Template

from afterword.errors import ConfigError, choices
from afterword.text import BLOCK_CLOSE, BLOCK_OPEN

SECTIONS = ("profile", "summary", "pending", "recent", "notes", "memories", "shared")


class Wording:
    def __init__(self, template: str, place: str = "the context template") -> None:
        whole = Template(template)
        if not whole.is_valid():
            raise ConfigError(f"{place} has a stray $; write $$ for a dollar sign")
        for name in whole.get_identifiers():
            if name not in SECTIONS:
                raise ConfigError(f"{place} has the unknown placeholder ${name}; {choices(name, SECTIONS)}")
        if not whole.get_identifiers():
            raise ConfigError(f"{place} has no placeholder; {choices('', SECTIONS)}, each after a $")
        self.sections = set(whole.get_identifiers())
        paragraphs = map(Template, re.split(r"\n\s*\n", template.strip()))
        self._paragraphs = [(paragraph, paragraph.get_identifiers()) for paragraph in paragraphs]

    def render(self, sections: dict[str, list[str]]) -> str:
        """The markers come from code, so that a pasted block is recognised whatever its wording."""
        values = {name: "\n".join(sections.get(name, ())) for name in self.sections}
        if not any(values.values()):
            return ""
        kept = (text for text, names in self._paragraphs if not names or any(values[name] for name in names))
        return "\n".join([BLOCK_OPEN, "\n\n".join(text.substitute(values) for text in kept), BLOCK_CLOSE])
