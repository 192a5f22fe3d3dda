import pytest

from tests.export.engines import Postgres, Spark
from tests.export.parity import Parity


@pytest.mark.postgres
class TestPostgres(Parity):
    @pytest.fixture
    def engine(self, postgres_url):
        return Postgres(postgres_url)


@pytest.mark.spark
class TestSpark(Parity):
    @pytest.fixture
    def engine(self, spark, tmp_path):
        return Spark(spark, tmp_path)
