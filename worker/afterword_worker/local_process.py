"""The process that holds a local model. It reads one JSON request a line, and ends when its input does."""

import json
import os
import re
import sys
from pathlib import Path
from typing import Any

_FILES = ["*.json", "*.safetensors", "*.jinja", "*.model", "*.txt"]
_MAX_ITEMS = 8
_MAX_CHARS = {"": 200, "summary": 700, "topics": 40, "replaces": 20, "aliases": 40, "attributes": 100}


def _folder(name: str) -> Path:
    if (folder := Path(name).expanduser()).is_dir():
        return folder
    if not re.fullmatch(r"\w[\w.-]*(/[\w.-]+)?", name):
        raise FileNotFoundError(f"{name} is neither a folder nor a Hugging Face id")
    from huggingface_hub import snapshot_download

    # It shows its progress on standard error. mistralrs's own downloader ignores the system's certificates.
    return Path(snapshot_download(name, allow_patterns=_FILES, ignore_patterns=["*/*"]))


def _bounded(node: Any, key: str = "") -> Any:
    """Small models loop. With every string and list bounded, the decoder itself ends the reply."""
    if not isinstance(node, dict):
        return [_bounded(item, key) for item in node] if isinstance(node, list) else node
    bounded = {name: _bounded(value, name) for name, value in node.items()}
    if node.get("type") == "array":
        bounded["maxItems"] = _MAX_ITEMS
    elif node.get("type") in ("string", ["string", "null"]) and "enum" not in node:
        bounded["maxLength"] = _MAX_CHARS.get(key, _MAX_CHARS[""])
    return bounded


def _complete(runner: Any, request: dict[str, Any], special: re.Pattern[str]) -> dict[str, Any]:
    from mistralrs import ChatCompletionRequest

    # A zero-width space keeps a control token that the user typed from being read as one.
    messages = [
        message | {"content": special.sub(lambda match: f"{match[0][0]}\u200b{match[0][1:]}", message["content"])}
        for message in request["messages"]
    ]
    spacing = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}
    response = runner.send_chat_completion_request(
        ChatCompletionRequest(
            model="default",
            messages=messages,
            max_tokens=request["max_tokens"],
            temperature=request["temperature"],
            grammar=json.dumps(_bounded(request["schema"]) | {"x-guidance": spacing}),
            grammar_type="json_schema",
        )
    )
    choice = response.choices[0]
    usage = {key: getattr(response.usage, key) for key in ("prompt_tokens", "completion_tokens", "total_tokens")}
    return {"text": choice.message.content, "finish_reason": choice.finish_reason, "usage": usage}


def main(name: str) -> None:
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # whatever a library prints stays out of the answers
    os.environ.setdefault("RUST_LOG", "error")
    try:
        from mistralrs import Runner, Which

        folder = _folder(name)
        config = json.loads((folder / "config.json").read_bytes())
        added = json.loads((folder / "tokenizer.json").read_bytes())["added_tokens"]
        special = re.compile("|".join(re.escape(token["content"]) for token in added if token["special"]) or "(?!)")
        print(f"Loading {name}; this can take a minute...", file=sys.stderr)
        which: Any = Which.Plain(str(folder))
        runner = Runner(which, in_situ_quant="Q4K", token_source="none", prefix_cache_n=4)
    except Exception as error:
        print(json.dumps({"error": " ".join(str(error).split())[:300]}), file=answers)
        return
    print(json.dumps({"context_tokens": config.get("max_position_embeddings")}), file=answers)
    for line in sys.stdin:
        try:
            answer = _complete(runner, json.loads(line), special)
        except Exception as error:
            answer = {"error": str(error), "too_long": "sequence length" in str(error)}
        print(json.dumps(answer), file=answers)


if __name__ == "__main__":
    main(sys.argv[1])
