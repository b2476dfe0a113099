"""One module for each library, imported only in that library's environment.

Each has a class `System(url, folder, **options)` with `add(user, session, messages)`, `read(user, session)` and
`stored(user, session)`. The last returns the facts, the profile's items and the summary, of those that it keeps.
"""

import sys
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path

# Real names, because libraries choose by the name how to ask for structured output.
MODEL, EMBEDDER, DIMENSIONS = "gpt-4o-mini", "text-embedding-3-small", 1536
ROOT = Path(__file__).resolve().parents[3]


class Base:
    def settle(self, user):
        """Finish the work that `add` left for later."""

    def close(self):
        pass


def default_profile():
    """Afterword's, for the peers that take a schema. Read by its path, since they cannot import Afterword."""
    spec = spec_from_file_location("default_profile", ROOT / "profiles/afterword/profile/default.py")
    module = sys.modules[spec.name] = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.UserProfile
