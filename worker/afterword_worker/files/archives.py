"""Opening a zip, within limits that are checked before anything is unpacked. It yields no more than it declares."""

import zipfile
from typing import IO

from afterword.errors import InvalidInput

MAX_ENTRIES = 100_000
MAX_UNPACKED_BYTES = 20 * 10**9
MAX_RATIO = 200  # chat logs shrink 5 to 30 times
_SMALL_BYTES = 32 * 10**6  # harmless at any ratio
_ENTRY_BYTES = 300  # of the directory
_ADVICE = "unpack it, and give the folder"


def open_zip(file: IO[bytes]) -> zipfile.ZipFile:
    # ZipFile loads the whole directory first, which for millions of entries is itself the harm.
    if not (end := zipfile._EndRecData(file)):  # type: ignore[attr-defined]
        raise InvalidInput("the zip is cut short or damaged; download it again")
    entries, directory_bytes = end[4:6]
    if entries <= MAX_ENTRIES and directory_bytes <= MAX_ENTRIES * _ENTRY_BYTES:
        archive = zipfile.ZipFile(file)
        if len(archive.filelist) <= MAX_ENTRIES:
            return archive
    raise InvalidInput(f"the zip has more entries than the limit of {MAX_ENTRIES:,}; {_ADVICE}")


def check(entries: list[zipfile.ZipInfo], zip_bytes: int) -> None:
    """`entries` are those that will be read."""
    size = sum(entry.file_size for entry in entries)
    packed = min(sum(entry.compress_size for entry in entries), zip_bytes)  # entries can be made to overlap
    if size > MAX_UNPACKED_BYTES:
        raise InvalidInput(
            f"the zip unpacks to {size / 1e9:,.1f} GB; the limit is {MAX_UNPACKED_BYTES / 1e9:.0f} GB, so {_ADVICE}"
        )
    if size > max(packed * MAX_RATIO, _SMALL_BYTES):
        raise InvalidInput(
            f"the zip unpacks to {size // max(packed, 1):,} times its size; the limit is {MAX_RATIO}, so {_ADVICE}"
        )
    if any(entry.flag_bits & 1 for entry in entries):
        raise InvalidInput(f"the zip has a password; {_ADVICE}")
    if any(entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for entry in entries):
        raise InvalidInput(f"the zip is not packed with Deflate; {_ADVICE}")  # the others unpack without a bound
