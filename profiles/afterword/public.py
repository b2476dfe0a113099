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
    NotFound,
    SchemaMismatch,
    StoreUnavailable,
    StoreVersionError,
)
from afterword.knowledge.item import Item, Relation
from afterword.profile.default import UserProfile
from afterword.profile.ttl import Ttl
from afterword.store.activity import Activity
from afterword.store.browsing import Transcript
from afterword.store.editing import Edited
from afterword.store.explaining import Explanation
from afterword.store.forgetting import Removed
from afterword.store.intake import Receipt
from afterword.store.paging import Listing
from afterword.store.rebuilding import Estimate
from afterword.store.status import Status

__all__ = [
    "Activity",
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
    "Item",
    "Listing",
    "Memory",
    "NotFound",
    "Receipt",
    "Relation",
    "Removed",
    "SchemaMismatch",
    "Status",
    "StoreUnavailable",
    "StoreVersionError",
    "Transcript",
    "Ttl",
    "UserProfile",
]
