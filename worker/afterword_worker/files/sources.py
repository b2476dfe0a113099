"""From the command's arguments to streams of text: files, folders, zips and standard input."""

import io
import json
import os
import re
import shutil
import sqlite3
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, Any, NamedTuple, TextIO

from afterword.errors import InvalidInput
from afterword.text import clean
from afterword_worker.files import archives
from afterword_worker.files.items import UNDECODABLE, Report

STDIN = "standard input"
_JSON, _TABLES = (".json", ".jsonl", ".ndjson"), (".csv", ".tsv")
_CONVERSATIONS = re.compile(r"conversations(-\d+)?\.json", re.I)
# Beside conversations.json, any of these shows that the folder is an export, whose other files are not conversations.
_OF_EXPORTS = frozenset(
    "user.json users.json chat.html message_feedback.json model_comparisons.json shared_conversations.json "
    "export_manifest.json projects.json memories.json".split()
)
_HEAD_BYTES = 4096


class Source(NamedTuple):
    name: str
    stem: str
    text: TextIO
    is_json: bool

    @property
    def may_be_empty(self) -> bool:
        return bool(re.fullmatch(r"conversations-\d+", self.stem))  # one shard of several


class Sources:
    """Every folder is listed and every zip checked on construction. `total` is None if a pipe is among the files."""

    def __init__(self, arguments: Iterable[str], encoding: str | None, report: Report) -> None:
        self._encoding, self._report = encoding, report
        self._files: list[str] = []
        self.total: int | None = 0
        self.done = 0
        self.on_read: Callable[[], None] = lambda: None
        self.passed_over: set[str] = set()
        for argument in arguments:
            with reported(argument, report):
                for name in self._listed(argument):
                    with reported(name, report):
                        size = self._size(name)
                        self.total = None if size is None or self.total is None else self.total + size
                        self._files.append(name)

    def __iter__(self) -> Iterator[Source]:
        for path in self._files:
            name, stem = (STDIN, "stdin") if path == "-" else (path, Path(path).stem)
            with reported(name, self._report), ExitStack() as stack:
                file = sys.stdin.buffer if path == "-" else stack.enter_context(Path(path).open("rb"))
                if not _is_zip(head := file.read(_HEAD_BYTES)):
                    yield self._source(name, stem, head, file)
                    continue
                if not file.seekable():  # a zip's directory is at its end
                    (copy := stack.enter_context(tempfile.TemporaryFile())).write(head)
                    shutil.copyfileobj(file, copy)
                    file = copy
                archive, entries = self._unzip(file, name)
                for entry in entries:
                    with reported(inner := f"{name}/{entry.filename}", self._report), archive.open(entry) as packed:
                        yield self._source(inner, PurePosixPath(entry.filename).stem, packed.read(_HEAD_BYTES), packed)

    def _listed(self, argument: str) -> list[str]:
        if argument == "-" or not (root := Path(argument)).is_dir():
            return [argument]
        found = []
        for folder, folders, files in os.walk(root, onerror=lambda e: self._report(e.filename, _cause(e))):
            folders[:] = [name for name in folders if not name.startswith(".")]
            found += [Path(folder, name).relative_to(root).as_posix() for name in files]
        return [str(root / name) for name in self._chosen(found, argument, (*_JSON, *_TABLES, ".zip"))]

    def _size(self, name: str) -> int | None:
        if name == "-" or ((path := Path(name)).stat() and not path.is_file()):
            return None
        with path.open("rb") as file:
            if _is_zip(file.read(4)):
                return sum(entry.file_size for entry in self._unzip(file, name)[1])
            return file.seek(0, os.SEEK_END)

    def _unzip(self, file: IO[bytes], name: str) -> tuple[zipfile.ZipFile, list[zipfile.ZipInfo]]:
        archive = archives.open_zip(file)
        if "[Content_Types].xml" in archive.NameToInfo:
            raise InvalidInput("a workbook or a document; save the table as CSV")
        files = [entry.filename for entry in archive.filelist if not entry.filename.endswith("/")]
        entries = list(map(archive.getinfo, self._chosen(files, name, (*_JSON, *_TABLES))))
        archives.check(entries, file.seek(0, os.SEEK_END))
        return archive, entries

    def _chosen(self, files: list[str], within: str, endings: tuple[str, ...]) -> list[str]:
        paths = {
            name: PurePosixPath(name) for name in sorted(files) if not re.search(r"(^|/)(\.[^./]|__MACOSX/)", name)
        }
        own = {name for name, path in paths.items() if _CONVERSATIONS.fullmatch(path.name)}
        exports = {paths[name].parent for name in own} & {p.parent for p in paths.values() if p.name in _OF_EXPORTS}
        rest = {name for name, path in paths.items() if name not in own and exports.isdisjoint(path.parents)}
        chosen = [name for name in paths if name in own or (name in rest and name.lower().endswith(endings))]
        if not chosen:
            nested = "; unpack the zips that are inside it" if any(name.endswith(".zip") for name in rest) else ""
            raise InvalidInput(f"holds no file that ends in {', '.join(endings)}{nested}")
        self.passed_over |= {f"{within.rstrip('/')}/{name}" for name in rest.difference(chosen)}
        return chosen

    def _source(self, name: str, stem: str, head: bytes, file: IO[bytes]) -> Source:
        encoding = self._encoding or json.detect_encoding(head)
        opening = head.decode(encoding, "replace").lstrip("\ufeff \t\r\n")[:1]
        is_json = name.lower().endswith(_JSON) or (not name.lower().endswith(_TABLES) and opening in "[{")
        stream = io.BufferedReader(_Counted(head, file, self), 2**16)
        return Source(name, clean(stem), io.TextIOWrapper(stream, encoding, "surrogateescape"), is_json)


class _Counted(io.RawIOBase):
    """A stream with its head put back, which a pipe cannot do for itself."""

    def __init__(self, head: bytes, file: IO[bytes], sources: Sources) -> None:
        self._head, self._file, self._sources = io.BytesIO(head), file, sources

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._head.read(len(buffer)) or self._file.read(len(buffer))
        buffer[: len(data)] = data
        self._sources.done += len(data)
        self._sources.on_read()
        return len(data)


@contextmanager
def reported(name: str, report: Report) -> Iterator[None]:
    """A fault that ends one file does not end the others."""
    try:
        yield
    except InvalidInput as error:
        report(name, str(error))
    except OSError as error:
        report(name, _cause(error))
    except UnicodeError:
        report(name, UNDECODABLE)
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError) as error:
        report(name, f"the zip is damaged ({error}); download it again")
    except sqlite3.OperationalError as error:
        report(name, f"its temporary copy cannot be written ({error}); set TMPDIR to a folder with more room")


def _cause(error: OSError) -> str:
    return f"cannot be read: {error.strerror or error}"


def _is_zip(head: bytes) -> bool:
    return head.startswith((b"PK\x03\x04", b"PK\x05\x06"))
