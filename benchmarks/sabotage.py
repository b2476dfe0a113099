"""The `afterword` command with one safeguard taken out, to show that the fault run notices."""

import asyncio
import sys

from afterword.store import leases
from afterword_worker.cli import main
from afterword_worker.engine import Engine

if __name__ == "__main__":
    if sys.argv.pop(1) == "fencing":  # both of its checks: the lease's token, and the count of finished work rows
        leases.require = lambda still_ours: None
    else:
        Engine._keep_sweeping = lambda self: asyncio.Event().wait()
    main()
