"""Afterword: memory for LLM agents. This package is what an agent imports; `afterword_worker` does the digesting."""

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
