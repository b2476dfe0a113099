"""The worker that digests what `afterword` has stored, and the `afterword` command."""

from afterword_worker.worker import Worker

__all__ = ["Worker"]
