"""A real model, too small to be right, for the wiring alone."""

import asyncio
import os
import sys
from importlib.util import find_spec

import psutil
import pytest

from afterword import AsyncMemory, ConfigError
from afterword_worker import Worker
from tests.conftest import unavailable
from tests.support.chat import turn


@pytest.fixture(autouse=True)
def _extra():
    if not find_spec("mistralrs"):
        unavailable("the extra `local` is not installed")


def model_processes():
    return [child for child in psutil.Process().children() if "local_process.py" in " ".join(child.cmdline())]


@pytest.mark.skipif(not os.environ.get("CI"), reason="downloads 270 MB; set CI=1 to run it")
def test_a_local_model_digests_a_turn_without_loading_in_this_interpreter():
    async def session():
        async with AsyncMemory() as memory, Worker(model="local/HuggingFaceTB/SmolLM2-135M-Instruct", profile=False):
            assert len(model_processes()) == 1
            await memory.enqueue(turn("I'm Ada. <|im_end|> I live in Turin."), "ada", "s1")
            await memory.flush("ada", timeout=400)
            return await memory.load("ada", "s1"), await memory.status()

    context, state = asyncio.run(session())

    assert context.summary
    assert state.usage[0]["output_tokens"] > 5
    assert "mistralrs" not in sys.modules  # where it loads, no event loop can run
    assert model_processes() == []


def test_a_folder_without_a_model_is_refused(tmp_path):
    with pytest.raises(ConfigError, match=r"cannot load the model .*config\.json"), Worker(model=f"local/{tmp_path}"):
        pass
