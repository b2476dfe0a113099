"""PydanticAI: `{kind, parts}` without roles. A request holds the user's words beside tool results and retries."""

from collections.abc import Iterator
from datetime import timedelta

from afterword.formats import own_tools, parts
from afterword.formats.data import Data, as_data, data_of, each, objects, placeholder, role_of, text_of, time_of
from afterword.formats.reading import Call, Piece, Reading, Result, Sign

TOOL_CONTENT = "tool-content"  # the adapter's kind for a prompt that it knows is not the user's
_FINAL, _PAUSE = "Final result processed.", timedelta(seconds=2)
_MEDIA = {"image-url": "[image]", "audio-url": "[audio]", "video-url": "[video]", "document-url": "[file]"}
_UNSAID = ("thinking", "compaction", "retry-prompt", "retry-feedback", "instruction", "capability")
_BOOKKEEPING = ("-delta", "-baseline", "-digest")


def read(data: Data, place: str, reading: Reading) -> None:
    reading.is_known, at = True, time_of(data, place)
    found = list(objects(data["parts"], f"{place}.parts", "a part"))
    before, reading.run = reading.run, data.get("run_id")
    if data["kind"] == "response":
        return reading.say(
            "assistant", [piece for part, where in found for piece in _pieces(part, where)], place, at=at
        )
    for part, where in _joined(found, bool(before and reading.run and before != reading.run)):
        role = {"system-prompt": "system", "user-prompt": "user"}.get(kind := str(part.get("part_kind")), "tool")
        role = role_of(part.get("speaker"), where) if kind == "speech" else role
        pieces = list(_pieces(part, where))
        if role != "tool" or any(isinstance(piece, Result) for piece in pieces):
            reading.say(role, pieces, where, at=time_of(part, where) or at)
        else:
            reading.skipped += len(pieces)
    return None


def _joined(found: list[tuple[Data, str]], opens_run: bool) -> list[tuple[Data, str]]:
    """`ToolReturn.content` comes as a user's prompt after the results. It joins the last of them."""
    kept: list[tuple[Data, str]] = []
    returns: list[int] = []
    more: dict[int, list[str]] = {}
    for index, (part, where) in enumerate(found):
        kind = part.get("part_kind")
        is_output = bool(returns) and kind in ("user-prompt", TOOL_CONTENT)
        if is_output and kind == "user-prompt" and index == len(found) - 1:
            is_output = not _is_new(part, where, [kept[at] for at in returns], opens_run)
        if is_output:
            pieces = _pieces({**part, "part_kind": "user-prompt"}, where)
            more.setdefault(returns[-1], []).extend(piece for piece in pieces if isinstance(piece, str))
        else:
            returns += [len(kept)] if kind == "tool-return" else []
            kept.append((part, where))
    for index, texts in more.items():
        part, where = kept[index]
        text = "\n".join(filter(None, [own_tools.result(_returned(part.get("content"), where)), *texts]))
        kept[index] = {**part, "content": text}, where
    return kept


def _is_new(prompt: Data, place: str, returns: list[tuple[Data, str]], opens_run: bool) -> bool:
    """A tool's content is made in the same run and instant as its result, and no final result has any."""
    if (opens_run and isinstance(prompt.get("content"), str)) or any(r.get("content") == _FINAL for r, _ in returns):
        return True
    at, times = time_of(prompt, place), [made for item in returns if (made := time_of(*item))]
    return bool(at and times and at - max(times) > _PAUSE)


def _returned(content: object, place: str) -> str:
    shown = [_media(item) or item for item in content] if isinstance(content, list) else _media(content) or content
    return parts.result_text(shown, place)


def _pieces(part: Data, place: str) -> Iterator[Piece]:
    kind, content, name = str(part.get("part_kind")), part.get("content"), part.get("tool_name")
    if kind in ("text", "system-prompt"):
        yield text_of(part, "content", place)
    elif kind in ("user-prompt", "file"):
        for item, where in each(content if isinstance(content, list | tuple) else [content], f"{place}.content"):
            yield item if isinstance(item, str) else _content(data_of(item, where, "text or media"), where)
    elif kind == "speech":
        yield str(part.get("transcript") or "[audio]")
    elif kind == "tool-call":
        yield Call(part.get("tool_call_id"), name, part.get("args"))
    elif kind == "tool-return" or (kind == "retry-prompt" and name):
        yield Result(part.get("tool_call_id"), name, _returned(content, place))
    elif kind not in _UNSAID and not kind.endswith(_BOOKKEEPING):
        yield Sign.UNKNOWN


def _content(item: Data, place: str) -> Piece:
    if item.get("kind") == "text-content":
        return text_of(item, "content", place)
    return _media(item) or ("" if item.get("kind") == "cache-point" else Sign.UNKNOWN)


def _media(raw: object) -> str | None:
    item = as_data(raw) or {}
    if (kind := str(item.get("kind"))) in ("binary", "uploaded-file"):
        return placeholder(item.get("media_type") or item.get("_media_type"))
    return _MEDIA.get(kind)
