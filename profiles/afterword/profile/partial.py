"""A user's Pydantic model, made to accept a profile whose required fields are not all known yet."""

import operator
from collections.abc import Callable
from copy import copy
from functools import cache, reduce
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel, RootModel, SecretStr, create_model, model_validator
from pydantic_core import to_jsonable_python


@cache
def partial(model: type[BaseModel], trail: tuple[type, ...] = ()) -> type[BaseModel]:
    """A subclass, so every validator and constraint still applies. Unknown required fields read as None."""
    fields: dict[str, Any] = {}
    for name, info in model.model_fields.items():
        annotation = info.annotation if info.discriminator else _loosened(info.annotation, (*trail, model))
        info = copy(info)
        if info.is_required():
            info.default, info.validate_default = None, False
        fields[name] = (annotation, info)
    required = {name for name, info in model.model_fields.items() if info.is_required()}
    guarded: dict[str, Any] = {
        name: model_validator(mode="after")(_patient(decorator.func, required))
        for name, decorator in model.__pydantic_decorators__.model_validators.items()
        if decorator.info.mode == "after"
    }
    return create_model(model.__name__, __base__=model, __module__=model.__module__, __validators__=guarded, **fields)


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
    if origin in (Annotated, Literal):
        return annotation
    loosened = tuple(_loosened(argument, trail) for argument in arguments)
    if loosened == arguments:
        return annotation
    return reduce(operator.or_, loosened) if origin in (Union, UnionType) else origin[loosened]


def _patient(validator: Callable[..., Any], required: set[str]) -> Callable[[Any, Any], Any]:
    takes_info = validator.__code__.co_argcount > 1

    def run(self: Any, info: Any) -> Any:
        try:
            return validator(self, info) if takes_info else validator(self)
        except (TypeError, AttributeError):
            if _complete(self, required):
                raise
            return self  # it tripped over a None that stands for "not known yet"

    return run


def _complete(instance: BaseModel, required: set[str]) -> bool:
    nested = any(isinstance(value, BaseModel) for value in vars(instance).values())
    return required <= instance.model_fields_set and not nested
