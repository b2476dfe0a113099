"""Run the demo or the tests from a clone, with nothing but Python. What they need is installed into `.venv`.

python scripts/run.py demo [options of `afterword ingest`, such as --model]
python scripts/run.py test [options of pytest]
"""

import hashlib
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
PYTHON = str(VENV / ("Scripts" if os.name == "nt" else "bin") / "python")
LOCAL_MODEL = "local/HuggingFaceTB/SmolLM2-1.7B-Instruct"


def install(extra: str) -> None:
    wanted = b"".join((ROOT / name).read_bytes() for name in ("pyproject.toml", "constraints.txt"))
    stamp = VENV / f"installed-{extra}-{hashlib.sha256(wanted).hexdigest()[:12]}"
    if stamp.exists():
        return
    print("Installing Afterword into .venv; this happens once...", file=sys.stderr)
    if not shutil.which("pip", path=Path(PYTHON).parent):  # it comes last, so an interrupted attempt lacks it
        venv.create(VENV, with_pip=True, symlinks=os.name != "nt")
    target = f".[{extra}]" if extra else "."
    command = [PYTHON, "-m", "pip", "install", "--quiet", "--constraint", "constraints.txt", "--editable", target]
    if subprocess.call(command, cwd=ROOT):
        sys.exit("The installation failed; pip's reasons are above.")
    stamp.touch()


def demo(options: list[str]) -> int:
    """In a database that is gone afterwards, whatever the environment names."""
    model = os.environ.get("AFTERWORD_MODEL") or LOCAL_MODEL
    if not any(option.startswith("--model") for option in options):
        options = ["--model", model, *options]
    install("local" if any("local/" in option for option in options) else "")
    environment = {name: value for name, value in os.environ.items() if not name.endswith("REDIS_URL")}
    conversation = str(ROOT / "examples" / "conversation.json")
    command = [PYTHON, "-m", "afterword_worker", "ingest", conversation, "--user", "priya"]
    return subprocess.call([*command, *options], env=environment | {"AFTERWORD_DATABASE_URL": "sqlite://"})


def test(options: list[str]) -> int:
    install("dev")
    return subprocess.call([PYTHON, "-m", "pytest", *options], cwd=ROOT)


if __name__ == "__main__":
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("Afterword needs Python 3.11 or newer.")
    if sys.argv[1:2] not in (["demo"], ["test"]):
        sys.exit(__doc__)
    try:
        sys.exit({"demo": demo, "test": test}[sys.argv[1]](sys.argv[2:]))
    except KeyboardInterrupt:
        sys.exit(130)
