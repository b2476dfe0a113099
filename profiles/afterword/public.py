"""The names that `afterword` exports."""

from afterword.client.awaited import AsyncMemory
from afterword.client.memory import Memory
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
from afterword.profile.default import UserProfile
from afterword.profile.ttl import Ttl
from afterword.store.editing import Edited
from afterword.store.explaining import Explanation
from afterword.store.forgetting import Removed
from afterword.store.intake import Receipt
from afterword.store.rebuilding import Estimate
from afterword.store.status import Status

__all__ = [
    "AfterwordError",
    "AsyncMemory",
    "ConfigError",
    "Context",
    "DigestFailed",
    "Edited",
    "Estimate",
    "Explanation",
    "FlushError",
    "FlushTimeout",
    "InvalidInput",
    "Memory",
    "Receipt",
    "Removed",
    "SchemaMismatch",
    "Status",
    "StoreUnavailable",
    "StoreVersionError",
    "Ttl",
    "UserProfile",
]
