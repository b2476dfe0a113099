"""`scripts/run.py`."""

import venv

from scripts import run


def test_an_environment_that_was_left_without_pip_is_completed(tmp_path, monkeypatch):
    venv.create(tmp_path, symlinks=True)
    steps = []
    monkeypatch.setattr(run, "VENV", tmp_path)
    monkeypatch.setattr(run, "PYTHON", str(tmp_path / "bin" / "python"))
    monkeypatch.setattr(venv.EnvBuilder, "_setup_pip", lambda *_: steps.append("pip"))  # which takes seconds
    monkeypatch.setattr(run.subprocess, "call", lambda command, cwd: steps.append(command[3]))
    for _ in range(2):
        run.install("")
    assert steps == ["pip", "install"]
