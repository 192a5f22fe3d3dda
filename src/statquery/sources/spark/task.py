"""What runs on an executor."""

import socket
import traceback
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
from pyspark import TaskContext

from statquery import __version__
from statquery.errors import StatqueryError
from statquery.node import Node
from statquery.parallel import serial_blas
from statquery.sources.holder import Holder
from statquery.sources.roles import Roles
from statquery.sources.spark.link import SILENT_SECONDS, Receiver, authenticate


@dataclass(frozen=True)
class Task:
    """Calls the driver, and runs its calls on a `Holder` of this partition until it hangs up."""

    address: tuple[str, int]
    key: bytes = field(repr=False)
    names: Sequence[str]
    roles: Roles
    seed: int
    version: str

    def __call__(self, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        if self.version != __version__:
            raise StatqueryError(
                f"An executor has statquery {__version__}, but the driver has {self.version}."
            )
        context: Any = TaskContext.get()
        line = socket.create_connection(self.address, SILENT_SECONDS)
        real = (batch.filter(batch["position"].to_numpy() >= 0) for batch in batches)
        named = (batch.rename_columns(self.names) for batch in real)
        nodes: dict[int, Node] = {}
        with (
            authenticate(line, self.key, driver=False) as driver,
            closing(Holder(self.roles, self.seed, context.cpus(), context.partitionId())) as holder,
            serial_blas(),
            suppress(EOFError, ConnectionError),
        ):
            driver.send(context.partitionId())
            while True:
                driver.send(_answer(holder, named, driver.recv_bytes(), nodes))
        yield from ()


def _answer(holder: Holder, batches: Any, message: bytes, nodes: dict[int, Node]) -> Any:
    """The result, or the error for the driver to raise."""
    try:
        method, arguments = Receiver(message, nodes).load()
        return holder.fill(batches) if method == "fill" else getattr(holder, method)(*arguments)
    except StatqueryError as error:
        return error
    except Exception:
        return RuntimeError(f"On a Spark executor:\n{traceback.format_exc()}")
