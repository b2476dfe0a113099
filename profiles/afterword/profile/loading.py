"""Finding the schema that a spec names."""

import json
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

from afterword.config import Spec, read_text
from afterword.errors import ConfigError
from afterword.profile.default import UserProfile
from afterword.profile.schema import Schema
from afterword.text import to_json


def load_schema(spec: Spec, folder: Path) -> Schema:
    named = spec.schema_
    if named is None:
        return Schema.of(UserProfile, dynamic=spec.dynamic)
    if isinstance(named, str | Path):
        named = str(named).strip()
        if named.lower() == "dynamic":
            return Schema({}, dynamic=True)
        schema = _from_file(folder / named, spec) if named.lower().endswith(".json") else None
        schema = schema or Schema.of(_model(named, folder), dynamic=spec.dynamic)
    else:
        schema = Schema.of(named, dynamic=spec.dynamic)
    if not schema.slots and not schema.dynamic:
        raise ConfigError(f"the schema {named} has no fields; a profile's schema is an object with properties")
    return schema


def _from_file(path: Path, spec: Spec) -> Schema:
    from jsonschema import Draft202012Validator, SchemaError, validators

    try:
        data = json.loads(read_text(path, "the schema"))
        if not isinstance(data, dict):
            raise ConfigError(f"{path} is not a JSON Schema: it must hold an object")
        to_json(data)  # raises for NaN and Infinity, which `loads` lets through
        validators.validator_for(data, Draft202012Validator).check_schema(data)
    except json.JSONDecodeError as error:
        raise ConfigError(f"{path}, line {error.lineno}: not valid JSON: {error.msg}") from None
    except ValueError:
        raise ConfigError(f"{path} is not valid JSON: it holds a number that is not finite, such as NaN") from None
    except SchemaError as error:
        raise ConfigError(f"{path} is not a valid JSON Schema: at {error.json_path}, {error.message}") from None
    except RecursionError:
        raise ConfigError(f"{path} is nested too deeply") from None
    return Schema(data, dynamic=spec.dynamic)


def _model(named: str, folder: Path) -> Any:
    if not all(named.rpartition(":")):
        raise ConfigError(f"the schema {named!r} is none of: package.module:Class, a .json file, dynamic")
    return imported(named, folder, "schema")


def imported(named: str, folder: Path, what: str) -> Any:
    module, _, name = named.rpartition(":")
    if module.endswith(".py"):
        folder, module = (folder / module).parent, Path(module).stem
    # A console script does not have the working folder on its path. It is added for this import only.
    added = [str(folder), str(Path.cwd())]
    sys.path[:0] = added
    try:
        found: Any = import_module(module)
        for part in name.split("."):
            found = getattr(found, part)
        return found
    except Exception as error:
        raise ConfigError(f"cannot import the {what} {named}: {type(error).__name__}: {error}") from None
    finally:
        for entry in added:
            sys.path.remove(entry)
