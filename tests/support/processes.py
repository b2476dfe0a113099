"""The `afterword` command as real processes."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

COMMAND = [sys.executable, "-m", "afterword_worker"]


class WorkerProcess(subprocess.Popen):
    def __init__(self, *arguments, command=COMMAND, **settings):
        environment = os.environ | {f"AFTERWORD_{key.upper()}": str(value) for key, value in settings.items()}
        self._log = tempfile.NamedTemporaryFile()  # noqa: SIM115
        super().__init__(
            [*command, "worker", *map(str, arguments)], env=environment, stdout=self._log, stderr=self._log
        )

    @property
    def log(self):
        return Path(self._log.name).read_text()

    def __exit__(self, *_):
        self.kill()
        self.wait()
        self._log.close()
