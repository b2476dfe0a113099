"""Afterword: memory for LLM agents. This package is what an agent imports; `afterword_worker` does the digesting."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from afterword.public import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        """SQLAlchemy and Pydantic load with the first public name, so a module that needs neither imports quickly."""
        if name[0].isupper() or name == "__all__":
            from afterword import public

            return getattr(public, name)
        raise AttributeError(f"module 'afterword' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __getattr__("__all__")
