"""The distribution as users get it."""

import json
import os
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import httpx
from hatchling.builders.wheel import WheelBuilder

import afterword
from tests.conftest import only_postgresql
from tests.support.chat import turn
from tests.support.http import bearer, new_key
from tests.support.servers import free_port, wait_for

ROOT = Path(__file__).parent.parent


def python(*arguments, **options):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_client_imports_nothing_heavy():
    code = "import sys; from afterword import *; print(*{name.partition('.')[0] for name in sys.modules})"
    heavy = {"litellm", "instructor", "arq", "alembic", "aiohttp", "redis", "psycopg", "jinja2", "afterword_worker"}
    assert heavy & set(python("-c", code).split()) == set()
    assert all(getattr(afterword, name).__name__ == name for name in afterword.__all__)


def test_the_command_line_imports_no_server_and_the_server_no_worker():
    def imported(module):
        return set(python("-c", f"import sys, {module}; print(*sys.modules)").split())

    assert {"fastapi", "starlette", "uvicorn", "mcp", "afterword_server"} & imported("afterword_worker.cli") == set()
    assert {"afterword_worker", "litellm"} & imported("afterword_server.app") == set()


def test_the_image_gets_every_package_of_the_wheel():
    wheel = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["hatch"]["build"]["targets"]["wheel"]
    kept = (ROOT / ".dockerignore").read_text().split()
    assert [path for path in wheel["packages"] if f"!{Path(path).parent}" not in kept] == []


def test_the_wheel_runs_beside_an_applications_own_modules(provider, tmp_path):
    with zipfile.ZipFile(next(WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"]))) as wheel:
        wheel.extractall(site := tmp_path / "site")
    packages = {path.name for path in site.iterdir() if not path.name.endswith(".dist-info")}
    assert packages == {"afterword", "afterword_prompts", "afterword_server", "afterword_worker"}
    assert all((site / package / "py.typed").exists() for package in packages)
    static = Path("afterword_server/inspector/static")
    assert {path.name for path in (site / static).rglob("*")} == {p.name for p in (ROOT / "server" / static).rglob("*")}
    for name in ("prompts", "server", "worker"):
        Path(f"{name}.py").write_text("raise SystemExit('the application was imported')")
    Path("profiles.py").write_text("import pydantic\nclass Mine(pydantic.BaseModel):\n    name: str")
    Path("chat.json").write_text(json.dumps(turn("Hi")))
    environment = os.environ | {"PYTHONPATH": str(site)}

    ingest = ["ingest", "chat.json", "--user", "ada", "--schema", "profiles:Mine", "--json"]
    result = json.loads(python("-m", "afterword_worker", *ingest, env=environment))

    assert (result["summary"], result["missing"]) == ("They talked.", ["name"])
    assert str(site) in python("-c", "import afterword; print(afterword.__file__)", env=environment)


def test_type_checkers_see_the_profiles_type():
    Path("usage.py").write_text("""
from typing import Any, assert_type
from afterword import AsyncMemory, Memory, UserProfile

assert_type(Memory(schema=UserProfile).for_tenant("a").load("ada").profile, UserProfile)
assert_type(Memory().load("ada").profile, dict[str, Any])

async def use() -> None:
    assert_type((await AsyncMemory(schema=UserProfile).load("ada", max_tokens=9)).profile, UserProfile)
    await AsyncMemory().enqueue([], user="ada")  # type: ignore[call-arg]
""")
    assert "Success" in python("-m", "mypy", "--strict", "usage.py")


@only_postgresql
def test_the_procfile_runs_under_honcho(database, redis_server, provider, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    honcho = ["-m", "honcho", "-f", str(ROOT / "Procfile"), "start"]
    assert "is now up to date" in python(*honcho, "release")

    monkeypatch.setenv("PORT", str(port := free_port()))
    processes = ["web", "worker", "-c", "worker=2"]
    workers = subprocess.Popen([sys.executable, *honcho, *processes], stdout=subprocess.DEVNULL)
    try:
        with afterword.Memory() as memory:
            wait_for(lambda: len(memory.status().workers) == 2, 90)
            memory.enqueue(turn("Hi"), "ada", "s1")
            memory.flush("ada")
            asked = {"json": {"user_id": "ada", "session_id": "s1"}, "headers": bearer(new_key(memory)), "timeout": 60}
            assert httpx.post(f"http://127.0.0.1:{port}/v1/load", **asked).json()["summary"] == "They talked."
            assert len(memory.status().workers) == 2  # with Redis, web runs none
    finally:
        workers.terminate()
        workers.wait(30)
