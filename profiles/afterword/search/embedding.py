"""Embedders: a local ONNX model, a litellm model, or the application's function. Each loads at its first use."""

import ctypes
import json
import os
import threading
import warnings
from base64 import b64decode
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from afterword import tokens
from afterword.config import DEFAULT_SPEC, NO_EMBEDDER, ModelSettings, Settings
from afterword.errors import ConfigError
from afterword.profile.loading import imported
from afterword.search.vectors import Vectors

_LOCAL, _FUNCTION = "local/", "python:"
_LOCAL_TOKENS, _OTHER_TOKENS = 256, 400  # of a text that are embedded; the smallest models take 512 of their own
_loading = threading.Lock()


class EmbeddingFailed(Exception):
    """Its message is safe to log."""


class Embedder:
    def __init__(self, named: Any, settings: Settings) -> None:
        self._embed: Callable[[list[str]], Any]
        if isinstance(named, str) and named.startswith(_FUNCTION):
            named = imported(named.removeprefix(_FUNCTION), settings.folder, "embedder")
        if callable(named):
            # Not its module, which is __main__ in one process and a name in another.
            self.name, self._embed = _FUNCTION + getattr(named, "__name__", type(named).__name__), named
        elif not isinstance(named, str):
            raise ConfigError("embedder must be a litellm model, local/NAME, python:module:function or none")
        elif named.startswith(_LOCAL):
            folder = settings.folder / (place := named.removeprefix(_LOCAL))
            self.name, self._embed = named, partial(_locally, str(folder) if folder.is_dir() else place)
        else:
            self.name, self._embed = named, partial(_through_litellm, _options(named, settings))

    def __call__(self, texts: list[str]) -> Vectors:
        try:
            given = self._embed([tokens.clip(text, _OTHER_TOKENS) for text in texts])
            vectors = np.array(list(given), np.float32)
        except EmbeddingFailed:
            raise
        except Exception as error:  # its message may quote the text
            status = getattr(error, "status_code", None)
            raise EmbeddingFailed(type(error).__name__ + (f" (HTTP {status})" if status else "")) from None
        if vectors.ndim != 2 or len(vectors) != len(texts) or not np.isfinite(vectors).all() or not vectors.size:
            raise EmbeddingFailed("it must return one list of numbers for each text")
        vectors[~vectors.any(axis=1), 0] = 1  # a vector of zeros has no direction
        return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True))


def embedder_for(named: Any, settings: Settings) -> Embedder | None:
    return None if named == NO_EMBEDDER else Embedder(named, settings)


def _options(name: str, settings: Settings) -> dict[str, Any]:
    given, spec = settings.models.get(name) or ModelSettings(), settings.specs[DEFAULT_SPEC]
    same_provider = not spec.model or spec.model.partition("/")[0] == name.partition("/")[0]
    api_base = given.api_base or (spec.api_base if same_provider else None)
    options = {"model": name, "api_base": api_base, "api_key": given.api_key(name), "num_retries": 0}
    if api_base and name.startswith("openai/") and not os.environ.get("OPENAI_API_KEY"):
        options["api_key"] = options["api_key"] or "none"  # the SDK insists on one, though such a server may not
    if name.startswith("openai/"):  # as OpenAI's own client asks: numbers in JSON take twice the CPU of all the rest
        options["encoding_format"] = "base64"
    return options | {"timeout": given.timeout_seconds or 20} | given.options


def _through_litellm(options: dict[str, Any], texts: list[str]) -> list[Any]:
    from afterword.litellm_import import litellm

    # litellm passes base64 on as it is, through a model that expects numbers.
    warnings.filterwarnings("ignore", "(?s)Pydantic serializer warnings.*field_name='embedding'", UserWarning)
    answer = litellm.embedding(input=texts, **options)
    given = (item["embedding"] for item in sorted(answer.data, key=lambda item: item["index"]))
    return [np.frombuffer(b64decode(each), "<f4") if isinstance(each, str) else each for each in given]


def _locally(place: str, texts: list[str]) -> list[Vectors]:
    with _loading:
        model = _local_model(place)
    # One at a time: padding wastes as much as a batch saves, and a quantised model's result would depend on the batch.
    return list(map(model, texts))


@cache
def _local_model(place: str) -> Callable[[str], Vectors]:
    import onnxruntime
    from tokenizers import Tokenizer

    weights = _file(place, "onnx/model_quantized.onnx", "onnx/model.onnx", "model.onnx")
    vocabulary = _file(place, "tokenizer.json")
    tokenizer = Tokenizer.from_file(vocabulary)
    tokenizer.no_padding()
    tokenizer.enable_truncation(_LOCAL_TOKENS)
    pooling = Path(vocabulary).parent / "1_Pooling/config.json"
    first_token = pooling.exists() and json.loads(pooling.read_bytes()).get("pooling_mode_cls_token")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.enable_cpu_mem_arena = options.enable_mem_pattern = False  # each keeps what the longest text needed
    session = onnxruntime.InferenceSession(weights, options, providers=["CPUExecutionProvider"])
    with suppress(OSError, AttributeError, TypeError):  # glibc alone has this; it keeps what parsing the files took
        ctypes.CDLL(None).malloc_trim(0)
    names = [item.name for item in session.get_inputs()]

    def embed(text: str) -> Vectors:
        ids = np.array([tokenizer.encode(text).ids], np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        states = session.run(None, {name: inputs[name] for name in names})[0][0]
        return np.asarray(states[0] if first_token else states.mean(axis=0))

    return embed


def _file(place: str, *names: str) -> str:
    """The first of `names` in a folder or a Hugging Face repository. What is cached needs no network."""
    if Path(place).is_dir():
        found = [str(path) for name in names if (path := Path(place, name)).is_file()]
    else:
        from huggingface_hub import try_to_load_from_cache

        with suppress(ValueError):  # not a repository's name, which the download will say
            if found := [kept for name in names if isinstance(kept := try_to_load_from_cache(place, name), str)]:
                return found[0]
        found = _downloaded(place, names)
    if not found:
        raise EmbeddingFailed(f"{place} has no {names[-1]}")
    return found[0]


def _downloaded(place: str, names: tuple[str, ...]) -> list[str]:
    from huggingface_hub import hf_hub_download, list_repo_files

    try:
        there = list_repo_files(place)
        if "1_Pooling/config.json" in there:
            hf_hub_download(place, "1_Pooling/config.json")
        return [hf_hub_download(place, name) for name in [name for name in names if name in there][:1]]
    except Exception as error:
        raise EmbeddingFailed(f"{place} is no folder, and cannot be downloaded ({type(error).__name__})") from None
