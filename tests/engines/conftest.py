import itertools

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import statquery as sq
from statquery.sources import holder, streams
from tests.engines.servers import postgres_cluster, spark_session, upload

_numbers = itertools.count()


@pytest.fixture(scope="session")
def postgres_url():
    with postgres_cluster() as url:
        yield url


@pytest.fixture(scope="session")
def spark():
    with spark_session() as session:
        yield session


@pytest.fixture
def on_disk(monkeypatch):
    """Every stream counts as too large for memory, and is stored in many runs."""
    monkeypatch.setattr(streams, "MEMORY_BYTES", 0)
    monkeypatch.setattr(holder, "RUN_BYTES", 1 << 17)


@pytest.fixture(
    params=[
        "file",
        pytest.param("postgres", marks=pytest.mark.postgres),
        pytest.param("spark", marks=pytest.mark.spark),
    ]
)
def place(request, tmp_path, on_disk):
    """`place(frame)` puts a pandas frame in one of the sources, and gives what `fit` takes."""
    return lambda frame: put(request, request.param, frame, tmp_path)


def put(request, kind, frame, folder):
    table, name = pa.Table.from_pandas(frame, preserve_index=False), f"t{next(_numbers)}"
    if kind in ("postgres", "pushdown"):
        url = request.getfixturevalue("postgres_url")
        upload(url, name, table, key="id" if "id" in frame else None)
        return sq.postgres(url, name, pushdown=kind == "pushdown")
    path = str(folder / f"{name}.parquet")
    pq.write_table(table, path, row_group_size=5000)
    return request.getfixturevalue("spark").read.parquet(path) if kind == "spark" else path
