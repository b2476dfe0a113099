"""Vectors as they are stored: a byte for each dimension, and a short signature that SQL can compare."""

from collections.abc import Sequence
from functools import cache
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from afterword.store.embeddings import Embedded
from afterword.store.tables import SIGNATURE_BITS

Vectors = NDArray[np.float32]  # one in each row, of length 1


def tag(embedder: str, dimensions: int) -> int:
    """Vectors can be compared only under one tag. It is above 0."""
    return crc32(f"{embedder}:{dimensions}".encode()) // 4 + 1


def packed(vector: Vectors) -> bytes:
    return bytes(np.round(vector * (127 / np.abs(vector).max())).astype(np.int8).tobytes())


def stored(ids: Sequence[int], made: Vectors, embedder: str) -> list[Embedded]:
    mark = tag(embedder, made.shape[1])
    return [Embedded(number, mark, packed(vector)) for number, vector in zip(ids, made, strict=True)]


def cosines(some: Sequence[bytes], queries: Vectors) -> NDArray[np.float64]:
    """Of each stored vector with the query that is nearest to it."""
    matrix = np.frombuffer(b"".join(some), np.int8).reshape(len(some), queries.shape[1]).astype(np.float32)
    # einsum stays on this thread, where a matrix product would wake a pool of them.
    products, lengths = np.einsum("ij,kj->ik", matrix, queries), np.sqrt(np.einsum("ij,ij->i", matrix, matrix))
    return np.asarray(products.max(axis=1) / lengths, np.float64)


def signature(packed: bytes) -> str:
    """The side of fixed random planes on which it lies. Two signatures differ in proportion to their angle."""
    vector = np.frombuffer(packed, np.int8).astype(np.float32)
    return bytes(((np.einsum("ij,j->i", _planes(len(vector)), vector) > 0) + ord("0")).astype(np.uint8)).decode()


@cache
def _planes(dimensions: int) -> Vectors:
    # Stored signatures depend on these numbers. NumPy promises never to change RandomState's.
    return np.random.RandomState(0).standard_normal((SIGNATURE_BITS, dimensions)).astype(np.float32)
