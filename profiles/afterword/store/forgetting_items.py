"""Forgetting an item that the model learned. Its words are masked, or a rebuild would find them."""

from afterword.knowledge.statements import Words, content
from afterword.profile.fold import Change
from afterword.profile.words import Text
from afterword.store.forgetting import Removed
from afterword.store.forgetting_values import ValueForgetting
from afterword.store.tables import AnyRow


class ItemForgetting(ValueForgetting):
    def item(self, entry: AnyRow) -> Removed:
        rows = [row for row in self.changes if (row.item, row.spec) == (entry.key, entry.spec)]
        adds = [row for row in rows if row.op == "add"]
        if entry.kind == "entity":
            phrases = [entry.data["name"], *entry.data.get("aliases", ())]
            taught = [_said(row, phrases) for row in adds]
        else:
            phrases = [row.value["text"] for row in adds]
            taught = [_said(row, _own_words(row)) for row in adds]
        return self._purge({row.id for row in rows}, phrases, taught)


def _own_words(row: AnyRow) -> list[str]:
    """A name stays, since its entity does, unless there is nothing else to the statement."""
    stated = content(row.value["text"]) if row.path == ["fact"] else Text(row.value["relation"]).words
    said = Words(row.quote or "")
    names = Words(" ".join(row.value.get("entities", ()))).among(stated)
    return sorted(said.among(stated) - names or said.among(stated))


def _said(row: AnyRow, phrases: list[str]) -> Change:
    return Change("add", (), phrases, message=row.message, session_id=row.session_id, quote=row.quote)
