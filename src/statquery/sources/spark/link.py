"""The line between the driver and one task. A node crosses it once, and keeps its identity."""

import io
import pickle
import socket
import weakref
from collections.abc import Container
from functools import partial
from multiprocessing.connection import Connection, answer_challenge, deliver_challenge
from typing import Any

from pyspark.cloudpickle import CloudPickler

from statquery.node import Node

SILENT_SECONDS = 60


def authenticate(line: socket.socket, key: bytes, driver: bool) -> Connection:
    """Each end proves that it knows `key` before anything is unpickled."""
    line.settimeout(None)
    line.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    line.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name, value in {"KEEPIDLE": SILENT_SECONDS, "KEEPINTVL": 10, "KEEPCNT": 6}.items():
        if option := getattr(socket, f"TCP_{name}", None):
            line.setsockopt(socket.IPPROTO_TCP, option, value)
    connection = Connection(line.detach())
    steps = deliver_challenge, answer_challenge
    for step in steps if driver else reversed(steps):
        step(connection, key)
    return connection


class _Pickler(CloudPickler):
    def __init__(self, stream: io.BytesIO, sent: Container[int]) -> None:
        super().__init__(stream)
        self._sent = sent
        self.new: dict[int, Node] = {}

    def persistent_id(self, value: Any) -> Any:
        if not isinstance(value, Node):
            return None
        if id(value) in self._sent or id(value) in self.new:
            return id(value)
        self.new[id(value)] = value
        return id(value), type(value), value.items()


class Sender:
    """The driver's end. It tells the task when a node has died, so that caches go with it."""

    def __init__(self, connection: Connection) -> None:
        self.connection, self.bytes_moved = connection, 0
        self._sent: dict[int, weakref.ref[Node]] = {}
        self._dead: list[int] = []

    def send(self, message: Any) -> None:
        stream = io.BytesIO()
        pickler = _Pickler(stream, self._sent)
        pickler.dump(message)
        for number, node in pickler.new.items():
            self._sent[number] = weakref.ref(node, partial(self._bury, number))
        dead = [self._dead.pop() for _ in range(len(self._dead))]
        data = pickle.dumps(dead) + stream.getvalue()
        self.connection.send_bytes(data)
        self.bytes_moved += len(data)

    def receive(self) -> Any:
        data = self.connection.recv_bytes()
        self.bytes_moved += len(data)
        return pickle.loads(data)

    def _bury(self, number: int, _: Any) -> None:
        del self._sent[number]
        self._dead.append(number)


class Receiver(pickle.Unpickler):
    """The task's end, for one message. `nodes` lasts from one message to the next."""

    def __init__(self, data: bytes, nodes: dict[int, Node]) -> None:
        stream = io.BytesIO(data)
        for number in pickle.load(stream):
            del nodes[number]
        super().__init__(stream)
        self._nodes = nodes

    def persistent_load(self, reference: Any) -> Node:
        if isinstance(reference, tuple):
            reference, kind, fields = reference
            self._nodes[reference] = kind(**fields)
        return self._nodes[reference]
