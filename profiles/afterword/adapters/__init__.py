"""Afterword within other libraries. Each module imports its own library, so nothing is imported here but the core."""

from afterword.adapters.session import SessionMemory

__all__ = ["SessionMemory"]
