"""Afterword: memory for LLM agents. This package is what an agent imports; `afterword_worker` does the digesting."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from afterword.async_client import AsyncMemory
    from afterword.client import Memory
    from afterword.context import Context
    from afterword.errors import (
        AfterwordError,
        ConfigError,
        DigestFailed,
        FlushError,
        FlushTimeout,
        InvalidInput,
        SchemaMismatch,
        StoreUnavailable,
        StoreVersionError,
    )
    from afterword.explanation import Explanation
    from afterword.profile.default import UserProfile
    from afterword.store.intake import Receipt
    from afterword.store.status import Status
else:

    def __getattr__(name: str) -> object:
        """SQLAlchemy and Pydantic load with the first name that needs them, and errors can be imported without."""
        if name not in __all__:
            raise AttributeError(f"module 'afterword' has no attribute {name!r}")
        modules = map(
            import_module,
            ("afterword.errors", "afterword.client", "afterword.async_client", "afterword.profile.default"),
        )
        return next(getattr(module, name) for module in modules if hasattr(module, name))


__all__ = [
    "AfterwordError",
    "AsyncMemory",
    "ConfigError",
    "Context",
    "DigestFailed",
    "Explanation",
    "FlushError",
    "FlushTimeout",
    "InvalidInput",
    "Memory",
    "Receipt",
    "SchemaMismatch",
    "Status",
    "StoreUnavailable",
    "StoreVersionError",
    "UserProfile",
]
