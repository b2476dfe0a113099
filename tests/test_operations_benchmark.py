"""The benchmark of every operation keeps up with the client."""

import inspect

import pytest

from afterword import Memory
from benchmarks.operation_cases import cases


def test_a_public_method_without_a_case_is_refused(monkeypatch):
    assert all(inspect.isfunction(getattr(Memory, case.method)) for case in cases(None, 1))
    monkeypatch.setattr(Memory, "novelty", lambda self: None, raising=False)
    with pytest.raises(SystemExit, match="no case times novelty"):
        cases(None, 1)
