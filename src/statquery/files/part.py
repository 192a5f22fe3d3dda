"""What the readers of all formats share."""

import io
import zipfile
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa

from statquery.errors import StatqueryError
from statquery.files.paths import compression_of

BLOCK_BYTES = 1 << 20
BLOCK_CELLS = 1 << 22
MAX_COLUMNS = 200_000


class Part(ABC):
    """One file. `wanted` holds the folded column names that the caller expects in it."""

    schema: pa.Schema
    declares_types = False
    separator = ""

    def __init__(self, path: Path, wanted: frozenset[str], notes: dict[str, None]) -> None:
        self.path, self.wanted, self._notes = path, wanted, notes
        self.name = repr(str(path))
        self.unnamed: list[str] = []
        self.partition: dict[str, str | None] = {}

    @abstractmethod
    def tables(self, columns: Sequence[str], whole: bool) -> Iterator[pa.Table]:
        """The cells of at least `columns`, in blocks, or in as few as can be if `whole`."""

    def at_once(self, numeric: Collection[str]) -> pa.Table | None:
        """All cells, if it is quicker to read the decimals among `numeric` without their text."""
        return None

    def lies_in(self, folders: Path) -> None:
        """Take the columns Spark and Hive keep in folder names, as in `year=2024/a.parquet`."""
        for key, equals, value in (folder.partition("=") for folder in folders.parts):
            if equals and self.declares_types and key not in self.schema.names:
                missing = value == "__HIVE_DEFAULT_PARTITION__"
                self.partition[key] = None if missing else unquote(value)
                self.schema = self.schema.append(pa.field(key, pa.string()))

    def place(self, row: int) -> str:
        """Where a user finds the data row with this index."""
        return f"row {row + 1:,} of {self.name}"

    def note(self, sentence: str) -> None:
        self._notes[sentence] = None

    def refuse_if_wide(self, width: int) -> None:
        if width > MAX_COLUMNS:
            raise StatqueryError(
                f"{self.name} has {width:,} columns, and the limit for a file is {MAX_COLUMNS:,}. "
                "Pass the data as a sparse matrix."
            )


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn the faults of a damaged or forbidden file into one line."""
    try:
        yield
    except UnicodeError as error:
        raise StatqueryError(
            f"{str(path)!r} mixes encodings, or is not text ({error}). Save it as UTF-8."
        ) from error
    except (OSError, pa.ArrowException, zipfile.BadZipFile) as error:
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise StatqueryError(f"Cannot read {str(path)!r}: {cause}.") from error


class TextPart(Part):
    """A file of text, in any encoding, perhaps compressed."""

    def bytes(self) -> pa.NativeFile:
        return pa.input_stream(native_file(self.path), compression=compression_of(self.path))

    def text(self) -> io.TextIOWrapper:
        encoding = "utf-8-sig" if self.encoding == "utf-8" else self.encoding
        return io.TextIOWrapper(self.bytes(), encoding, newline="")

    @cached_property
    def encoding(self) -> str:
        """Judged on the first stretch that goes beyond ASCII, since only that can tell."""
        import chardet

        with io.BufferedReader(self.bytes()) as stream:
            blocks = iter(lambda: stream.read(1 << 16) + stream.readline(1 << 16), b"")
            first = next(blocks, b"")
            sample = (
                next((b for b in blocks if not b.isascii()), first) if first.isascii() else first
            )
        found = chardet.detect(
            sample, prefer_superset=False, compat_names=False, include_encodings=ENCODINGS
        )["encoding"]
        if found is None:
            raise StatqueryError(
                f"{self.name} is not text. Give CSV, TSV, Parquet, JSON Lines or xlsx, "
                "under a name that ends accordingly."
            )
        if not found.startswith(("utf", "ascii")):
            self.note(
                f"{self.name} was read as {found}. If its letters look wrong, save it as UTF-8."
            )
        return "utf-8" if found in ("ascii", "utf-8-sig") else found


def native_file(path: Path) -> pa.NativeFile:
    """Open a file whose name may be any bytes, and is never a URL."""
    return pa.OSFile(bytes(path))


# What spreadsheets and databases write. Rarer code pages would only be mistaken for these.
ENCODINGS = [
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *(f"cp{page}" for page in (*range(1250, 1258), 874, 932, 949)),
    *("mac-roman", "gb18030", "big5", "euc-jp", "koi8-r"),
]
