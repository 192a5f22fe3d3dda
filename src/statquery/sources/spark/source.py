"""The driver's side. A query is a message to each task, and no new job."""

import queue
import secrets
import socket
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from multiprocessing import AuthenticationError
from typing import Any

from pyspark.sql import DataFrame

from statquery import __version__
from statquery.errors import StatqueryError
from statquery.progress import advance
from statquery.sources.held import HeldSource
from statquery.sources.holder import POSITION
from statquery.sources.layout import columns_to_read
from statquery.sources.roles import Roles
from statquery.sources.spark.frames import positioned, shuffled
from statquery.sources.spark.link import Sender, authenticate
from statquery.sources.spark.task import Task

GATHER_SECONDS = 120
POLL_SECONDS = 0.1
TASKS_SETTING = "spark.statquery.tasks"


class SparkSource(HeldSource):
    """Shuffles the rows once, to a task for each core. All tasks must run at the same time."""

    def __init__(self, frame: DataFrame, roles: Roles, seed: int = 0) -> None:
        if frame.isStreaming or not hasattr(frame, "_jdf"):
            raise StatqueryError(
                "Fitting needs a static DataFrame of a classic Spark session, not a stream or "
                "Spark Connect. Write the table to Parquet, and pass its folder."
            )
        names = columns_to_read(roles, frame.columns)
        self._context = frame.sparkSession.sparkContext
        self._tag, self._key = f"statquery-{secrets.token_hex(8)}", secrets.token_bytes(32)
        self._links: dict[int, Sender] = {}
        self._failure: list[str] = []
        n_tasks = self._count_tasks(frame)
        rows = shuffled(positioned(frame, names), n_tasks, seed)
        settings = self._context.getConf()
        host = settings.get("spark.driver.host", "localhost")
        with _listen(settings.get("spark.driver.bindAddress", host)) as server:
            task = Task(
                (host, server.getsockname()[1]),
                self._key,
                [*names, POSITION],
                roles,
                seed,
                __version__,
            )
            job = rows.mapInArrow(task.__call__, "nothing int")
            self._job = threading.Thread(
                target=_run, args=(job, self._tag, self._failure), daemon=True
            )
            self._job.start()
            try:
                self._gather(server, n_tasks)
                server.close()
                counted = self._call("fill", dict.fromkeys(range(n_tasks), ()))
                self._settle(counted, frame.columns, roles, seed)
            except BaseException:
                self.close(patience=0)
                raise

    @property
    def bytes_moved(self) -> int:
        """Between the driver and its tasks, both ways."""
        return sum(link.bytes_moved for link in self._links.values())

    def _count_tasks(self, frame: DataFrame) -> int:
        settings = frame.sparkSession.conf
        if (given := settings.get(TASKS_SETTING, None)) is not None:
            if not given.isdecimal() or not int(given):
                raise StatqueryError(f"{TASKS_SETTING}={given!r} must be a whole number above 0.")
            return int(given)
        scheduler = self._context._jsc.sc()
        profile = scheduler.resourceProfileManager().defaultResourceProfile()
        return max(1, scheduler.maxNumConcurrentTasks(profile))

    def _gather(self, server: socket.socket, n_tasks: int) -> None:
        """Wait for every task to call. The clock starts with the first, after the shuffle."""
        arrived: queue.SimpleQueue[tuple[int, Sender]] = queue.SimpleQueue()

        def greet(line: socket.socket) -> None:
            with suppress(AuthenticationError, AssertionError, EOFError, OSError):
                link = Sender(authenticate(line, self._key, driver=True))
                arrived.put((link.receive(), link))

        server.settimeout(POLL_SECONDS / 5)
        deadline = float("inf")
        while len(self._links) < n_tasks:
            advance("Shuffling", len(self._links) / n_tasks)
            with suppress(TimeoutError):
                threading.Thread(target=greet, args=(server.accept()[0],), daemon=True).start()
            while not arrived.empty():
                self._links.update([arrived.get()])
                deadline = time.monotonic() + GATHER_SECONDS
            self._check()
            if time.monotonic() > deadline:
                raise StatqueryError(
                    f"Only {len(self._links)} of {n_tasks} Spark tasks could run at once. "
                    f"Free the cluster, or set {TASKS_SETTING} to {len(self._links)}."
                )

    def _call(self, method: str, arguments: Mapping[int, tuple[Any, ...]]) -> list[Any]:
        self._check()
        try:
            for number, own in arguments.items():
                self._links[number].send((method, own))
            answers = [self._receive(self._links[number]) for number in arguments]
        except (EOFError, OSError) as error:
            self.close(patience=0)
            raise StatqueryError(
                "A Spark executor was lost, and its rows with it. "
                "Its log gives the cause; fit again once that is mended."
            ) from error
        except BaseException:  # an answer left unread would be taken for the next one
            self.close(patience=0)
            raise
        for answer in answers:
            if isinstance(answer, Exception):
                raise answer
        return answers

    def _receive(self, link: Sender) -> Any:
        while not link.connection.poll(POLL_SECONDS):
            self._check()
        return link.receive()

    def _check(self) -> None:
        if self._failure:
            raise StatqueryError(f"The Spark job has ended: {self._failure[0]}.")

    def close(self, patience: float = 2) -> None:
        """Tasks end when the driver hangs up. Any that do not are cancelled."""
        for link in self._links.values():
            link.connection.close()
        self._job.join(patience)
        for _ in range(50):
            if self._job.is_alive():
                with suppress(Exception):  # the session may have stopped
                    self._context.cancelJobsWithTag(self._tag)
                self._job.join(POLL_SECONDS)


def _run(job: DataFrame, tag: str, failure: list[str]) -> None:
    """It holds no source, so the tasks of one that is dropped unclosed still end."""
    context = job.sparkSession.sparkContext
    try:
        context.addJobTag(tag)
        context.setJobDescription("statquery: holding the rows")
        job.collect()
        failure.append("it was closed")
    except Exception as error:
        failure.append(_cause(error))


def _listen(host: str) -> socket.socket:
    """On the address that Spark's own driver listens on."""
    family, *_, address = socket.getaddrinfo(host.strip("[]"), 0, type=socket.SOCK_STREAM)[0]
    return socket.create_server(address, family=family, backlog=4096)


def _cause(error: Exception) -> str:
    """The telling line of a Python or Java trace."""
    lines = [line.strip() for line in str(error).splitlines() if line.strip()] or [repr(error)]
    if "No module named 'statquery'" in str(error):
        return "statquery is not installed on the executors"
    named = [line for line in lines if "Error:" in line or "Exception:" in line]
    return (named or lines)[-1][:300].rstrip(".")
