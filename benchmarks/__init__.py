import os

# A benchmark's worker would take the jobs of the installation whose Redis this is, into a store that is thrown away.
for _name in ("AFTERWORD_REDIS_URL", "REDIS_URL"):
    os.environ.pop(_name, None)
