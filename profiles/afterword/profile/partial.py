"""A user's Pydantic model, made to accept a profile whose required fields are not all known yet."""

import operator
from collections.abc import Callable
from copy import copy
from functools import cache, reduce
from inspect import signature
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel, RootModel, SecretStr, create_model, model_validator
from pydantic_core import to_jsonable_python

_TRIPPED = (TypeError, AttributeError, KeyError)
_REQUIRED: dict[type, set[str]] = {}  # of each partial model, what the user's model requires


@cache
def partial(model: type[BaseModel], trail: tuple[type, ...] = ()) -> type[BaseModel]:
    """A subclass, so every validator and constraint still applies. Unknown required fields read as None."""
    fields: dict[str, Any] = {}
    for name, info in model.model_fields.items():
        annotation = info.annotation if info.discriminator else _loosened(info.annotation, (*trail, model))
        info = copy(info)
        if info.is_required():
            info.default, info.validate_default = None, False
        elif info.default_factory_takes_validated_data:
            info.default, info.default_factory = None, None
        fields[name] = (annotation, info)
    guarded: dict[str, Any] = {
        name: model_validator(mode="after")(_patient_after(decorator.func))
        if decorator.info.mode == "after"
        else model_validator(mode="before")(_patient_before(decorator.func))
        for name, decorator in model.__pydantic_decorators__.model_validators.items()
        if decorator.info.mode != "wrap"
    }
    if model.__pydantic_post_init__:
        guarded["model_post_init"] = _patient_after(model.model_post_init)
    loose = create_model(model.__name__, __base__=model, __module__=model.__module__, __validators__=guarded, **fields)
    _REQUIRED[loose] = {name for name, info in model.model_fields.items() if info.is_required()}
    return loose


def plain(value: Any) -> Any:
    """What was given to a model, after its validators, as JSON data. Defaults and serializers play no part."""
    if isinstance(value, RootModel):
        return plain(value.root)
    if isinstance(value, BaseModel):
        names = [name for name in type(value).model_fields if name in value.model_fields_set]
        return {name: plain(getattr(value, name)) for name in names}
    if isinstance(value, dict):
        return {str(to_jsonable_python(key)): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [plain(item) for item in value]
    return value.get_secret_value() if isinstance(value, SecretStr) else to_jsonable_python(value, fallback=str)


def _loosened(annotation: Any, trail: tuple[type, ...]) -> Any:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is None:
        is_model = isinstance(annotation, type) and issubclass(annotation, BaseModel)
        skip = not is_model or annotation in trail or issubclass(annotation, RootModel)
        return annotation if skip else partial(annotation, trail)
    if origin is Literal or any(getattr(extra, "discriminator", None) for extra in arguments):
        return annotation
    if origin is Annotated:
        return Annotated[_loosened(arguments[0], trail), *arguments[1:]]
    loosened = tuple(_loosened(argument, trail) for argument in arguments)
    if loosened == arguments:
        return annotation
    return reduce(operator.or_, loosened) if origin in (Union, UnionType) else origin[loosened]


def _patient_after(validator: Callable[..., Any]) -> Callable[[Any, Any], Any]:
    """It is passed over where it trips over a None that stands for "not known yet"."""
    takes_two = len(signature(validator).parameters) > 1

    def run(self: Any, info: Any) -> Any:
        try:
            return validator(self, info) if takes_two else validator(self)
        except _TRIPPED:
            nested = any(isinstance(value, BaseModel) for value in vars(self).values())
            if _REQUIRED[type(self)] <= self.model_fields_set and not nested:
                raise
            return self

    return run


def _patient_before(validator: Callable[..., Any]) -> Any:
    takes_two = len(signature(validator).parameters) > 1

    def run(cls: type, data: Any, info: Any) -> Any:
        try:
            return validator(copy(data), info) if takes_two else validator(copy(data))
        except _TRIPPED:
            if not isinstance(data, dict) or _REQUIRED[cls] <= data.keys():
                raise
            return data

    return classmethod(run)
