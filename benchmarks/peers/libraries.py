"""The libraries that are compared, and an environment for each."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from benchmarks.peers.systems import ROOT


class Variant(NamedTuple):
    label: str
    keeps: tuple
    options: dict
    embeds: bool = False


EVERYTHING = ("summary", "profile", "facts")
AFTERWORD = Variant("Afterword", EVERYTHING, {}, embeds=True)
VARIANTS = {
    "afterword": [AFTERWORD, Variant("Afterword, no embedder", EVERYTHING, {"embedder": "none"})],
    "langmem": [Variant("LangMem", ("profile",), {"profile": True}), Variant("LangMem", ("facts",), {}, embeds=True)],
    "mem0": [Variant("Mem0", ("facts",), {}, embeds=True)],
    "agno": [Variant("Agno", ("summary", "facts"), {})],
    "upsonic": [Variant("Upsonic", ("summary", "profile"), {})],
}
# After each pin come packages that it needs and does not declare. LangMem's store is slow without numpy.
REQUIREMENTS = {
    "langmem": ["langmem==0.0.30", "orjson", "numpy"],
    "mem0": ["mem0ai==2.2.1"],
    "agno": ["agno==3.1.10", "openai", "sqlalchemy", "greenlet"],
    "upsonic": ["upsonic[sqlite-storage]==0.77.3", "opentelemetry-api", "sentry-sdk<3"],
}
TELEMETRY_OFF = {
    "MEM0_TELEMETRY": "false",  # and with it the notices that Mem0 fetches
    "AGNO_TELEMETRY": "false",
    "UPSONIC_TELEMETRY": "false",
    "LANGSMITH_TRACING_V2": "false",
    "OTEL_SDK_DISABLED": "true",
    "PYTHON_DOTENV_DISABLED": "true",  # Upsonic loads any .env file that it finds
}


def python_for(name, envs):
    """Installs the peer, unless its environment holds these very requirements."""
    if name not in REQUIREMENTS:
        return sys.executable
    folder, wanted = envs.resolve() / name, REQUIREMENTS[name]
    python, installed = folder / "bin/python", folder / "requirements.txt"
    if not (installed.exists() and installed.read_text().split() == wanted):
        print(f"installing {wanted[0]} in {folder}", file=sys.stderr)
        if uv := shutil.which("uv"):
            create = [uv, "venv", "-q", "--python", sys.executable, folder]
            install = [uv, "pip", "install", "-q", "--python", python]
        else:
            create, install = [sys.executable, "-m", "venv", folder], [python, "-m", "pip", "install", "-q"]
        if not python.exists():
            subprocess.run(create, check=True)
        subprocess.run([*install, *wanted], check=True)
        installed.write_text("\n".join(wanted))
    return python


def environment(name, home):
    """Nothing is inherited, so no key, proxy or setting of the person who runs this reaches a library."""
    own = [] if name in REQUIREMENTS else os.environ.get("PYTHONPATH", "").split(os.pathsep)
    path = os.pathsep.join(str(Path(place).resolve()) for place in [*filter(None, own), ROOT])
    return TELEMETRY_OFF | {"PATH": os.defpath, "HOME": str(home), "PYTHONPATH": path, "OPENAI_API_KEY": "scripted"}
