"""Forgetting an item that the model learned. Its words are masked, or a rebuild would find them."""

from afterword.knowledge.statements import Words
from afterword.knowledge.vocabulary import content
from afterword.profile.fold import Change
from afterword.profile.words import words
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
            phrases = [row.value["text"] for row in adds if "text" in row.value]
            taught = [_said(row, self._own_words(row)) for row in adds if row.message]
        return self._purge({row.id for row in rows}, phrases, taught)

    def _own_words(self, row: AnyRow) -> list[str]:
        """Not those of the message's other facts, nor a name that is known from elsewhere, if any others are left."""
        stated = Words(row.quote or "").among(content(row.value["text"]))
        others = [other for other in self.changes if other.item and other.item != row.item and other.value]
        is_fact = row.path == ["fact"]
        needed = [
            o.value.get("text", "") for o in others if is_fact and o.path == ["fact"] and o.message == row.message
        ]
        needed += [
            o.value["name"] for o in others if o.path == ["entity"] and (o.message != row.message or not is_fact)
        ]
        return sorted(
            stated - Words(" ".join(needed)).among(stated) or (stated if is_fact else words(row.value["relation"]))
        )


def _said(row: AnyRow, phrases: list[str]) -> Change:
    return Change("add", (), phrases, message=row.message, session_id=row.session_id, quote=row.quote)
