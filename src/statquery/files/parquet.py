"""Parquet, whose columns keep the types that the file declares."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from statquery.errors import StatqueryError
from statquery.files.part import BLOCK_CELLS, Part, native_file


class Parquet(Part):
    declares_types = True

    def __init__(self, path: Path, wanted: frozenset[str], notes: dict[str, None]) -> None:
        super().__init__(path, wanted, notes)
        with self._open() as file:
            stored = file.schema_arrow
        if len(set(stored.names)) < len(stored):
            raise StatqueryError(f"{self.name} has two columns of one name. Rename one of them.")
        self.refuse_if_wide(len(stored))
        self.unnamed = [name for name in stored.names if name.startswith("__index_level_")]
        self.schema, self.stored = stored.remove_metadata(), frozenset(stored.names)

    def _open(self) -> pq.ParquetFile:
        return pq.ParquetFile(native_file(self.path), pre_buffer=False, buffer_size=1 << 20)

    def tables(self, columns: Sequence[str], whole: bool) -> Iterator[pa.Table]:
        stored = [name for name in columns if name in self.stored]
        rows = max(256, BLOCK_CELLS // max(len(stored), 8))
        with self._open() as file:
            blocks = [file.read(stored)] if whole else file.iter_batches(rows, columns=stored)
            for table in map(pa.table, blocks):
                for key, cell in self.partition.items():
                    table = table.append_column(
                        key, pa.repeat(pa.scalar(cell, "string"), len(table))
                    )
                yield table
