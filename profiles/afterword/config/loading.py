"""Finding the settings. An argument beats the environment, which beats `afterword.toml`."""

import os
import tomllib
from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from afterword.config.sections import (
    DEFAULT_SPEC,
    ModelSettings,
    PolicySettings,
    Prompts,
    Section,
    ServerSettings,
    Settings,
    Spec,
)
from afterword.errors import ConfigError, choices

_ENV_SETTINGS = (
    "database_url",
    "database_schema",
    "redis_url",
    "queue_prefix",
    "lease_seconds",
    "concurrency",
    "daily_spend_limit",
    "embedder",
)
_ENV_SPEC = ("model", "api_base", "schema", "mode", "quiet_seconds")
_ENV_OTHER = ("config", "health_port", "log_format")
_INHERITED = ("quiet_seconds", "max_wait_seconds", "batch_tokens")


def load_settings(config: str | os.PathLike[str] | None = None, *, alone: bool = False, **arguments: Any) -> Settings:
    """`arguments` are settings, or keys of the default spec. None means not given.

    With `alone`, only they and `config` count: neither the environment nor a file that is merely there.
    """
    environment = {} if alone else os.environ
    named = config or environment.get("AFTERWORD_CONFIG")
    path = Path(named or "afterword.toml")
    has_file = named or (not alone and path.exists())
    data = _read_toml(path) | {"folder": path.absolute().parent} if has_file else {}
    specs = data.setdefault("specs", {})
    if not isinstance(specs, dict) or not all(isinstance(spec, dict) for spec in specs.values()):
        raise ConfigError(f"{path}: each spec is a table, as in [specs.support]")
    default = specs.setdefault(DEFAULT_SPEC, {})

    for key in ("database_url", "redis_url"):
        data.setdefault(key, environment.get(key.upper()) or None)
    places: dict[tuple[str, ...], str] = {}
    for key, (value, place) in (
        _variables(environment) | {k: (v, k) for k, v in arguments.items() if v is not None}
    ).items():
        in_spec = key not in Settings.model_fields
        if key == "schema" and isinstance(value, str | os.PathLike) and str(value).lower().endswith(".json"):
            value = Path(value).absolute()  # given by the caller, so not relative to the settings file
        (default if in_spec else data)[key] = value
        places[("specs", DEFAULT_SPEC, key) if in_spec else (key,)] = place

    for name, spec in specs.items():
        inherited = _INHERITED if "model" in spec else (*_INHERITED, "model", "api_base", "fallback_models")
        spec = specs[name] = {key: default[key] for key in inherited if key in default} | spec
        # A spec that turns the profile off wants nothing learned of its user, unless it says otherwise.
        for part, follows in (("facts", "profile"), ("entities", "facts")):
            if follows in spec:
                spec.setdefault(part, spec[follows])
    try:
        return Settings.model_validate(data)
    except ValidationError as error:
        raise ConfigError(_explain(error, path, places)) from None


def read_text(path: Path, what: str) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise ConfigError(f"cannot read {what} {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ConfigError(f"{path} is not UTF-8 text; save it as UTF-8") from None


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path, "the settings file"))
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"{path} is not valid TOML: {error}") from None


def _variables(environment: Mapping[str, str]) -> dict[str, tuple[Any, str]]:
    found = {}
    for name in environment:
        if not name.startswith("AFTERWORD_"):
            continue
        key = name.removeprefix("AFTERWORD_").lower()
        if key in _ENV_SETTINGS + _ENV_SPEC:
            if value := environment[name].strip():
                found[key] = (value, name)
        elif key in Settings.model_fields or key in Spec.model_fields:
            raise ConfigError(f"{name} is not read from the environment; set {key} in afterword.toml")
        # Only near misses are refused: Kubernetes adds variables of its own for a service named afterword.
        elif key not in _ENV_OTHER and (
            close := get_close_matches(key, _ENV_SETTINGS + _ENV_SPEC + _ENV_OTHER, 1, 0.8)
        ):
            raise ConfigError(f"{name} is not a setting; did you mean AFTERWORD_{close[0].upper()}?")
    return found


def _explain(error: ValidationError, path: Path, places: dict[tuple[str, ...], str]) -> str:
    problems = error.errors()
    first = next((problem for problem in problems if problem["loc"][:2] == ("specs", DEFAULT_SPEC)), problems[0])
    where = tuple(map(str, first["loc"]))
    place = places.get(where) or f"{path}: {'.'.join(where)}"
    if first["type"] != "extra_forbidden":
        return f"{place}: {first['msg']}"
    if len(where) == 1 and where[0] in Spec.key_names():
        return f"{place} belongs to a spec; put it under [specs.default]"
    sections: dict[str, type[Section]] = {"models": ModelSettings, "server": ServerSettings}
    section = Settings if len(where) == 1 else sections.get(where[0], Spec)
    if len(where) == 4:
        section = Prompts if where[2] == "prompts" else PolicySettings
    return f"{place} is not a setting; {choices(where[-1], section.key_names())}"
