"""Conversations as people bring them. Each item is told by its own shape, so a list may mix formats.

Three rules hold in all of them: reasoning is not speech, a tool's result is not the user's speech whatever role
carries it, and media become a short placeholder.
"""

from afterword.formats.shapes import LISTS, is_conversation, is_message, read_messages

__all__ = ["LISTS", "is_conversation", "is_message", "read_messages"]
