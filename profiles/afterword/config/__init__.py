"""Settings and specs."""

from afterword.config.loading import load_settings, read_text
from afterword.config.sections import (
    DEFAULT_EMBEDDER,
    DEFAULT_SPEC,
    NO_EMBEDDER,
    ModelSettings,
    PolicySettings,
    ServerSettings,
    Settings,
    Spec,
)

__all__ = [
    "DEFAULT_EMBEDDER",
    "DEFAULT_SPEC",
    "NO_EMBEDDER",
    "ModelSettings",
    "PolicySettings",
    "ServerSettings",
    "Settings",
    "Spec",
    "load_settings",
    "read_text",
]
