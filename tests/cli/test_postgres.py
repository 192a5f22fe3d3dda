import pandas as pd
import pytest

from tests.engines.servers import postgres_cluster, upload


@pytest.mark.postgres
def test_every_command_reads_a_table(statquery, loans):
    with postgres_cluster() as url:
        upload(url, "loans", loans)
        known = "--table loans --label y --noise 0.2"
        learned = f"{known} --model boosted --exclude truth"
        assert statquery(f"fit {learned} --out m.sq --json", url).json["n_rows"] == len(loans)
        rows = pd.DataFrame(statquery("predict m.sq --table loans --json", url).json)
        assert (rows["prediction"] == loans["truth"]).mean() > 0.97
        scores = statquery(f"evaluate {known} --predicted truth --json", url).json
        assert scores["metrics"]["accuracy"]["value"] > 0.96
        rows = pd.DataFrame(statquery(f"suspects {learned} --json", url).json)
        assert (rows["flagged"] == (rows["y"] != rows["truth"])).mean() > 0.97
        secret = url + ("&" if "?" in url else "?") + "password=hunter2"
        refused = statquery("fit --table absent --label y", secret)
        assert (refused.code, refused.err.count("\n")) == (2, 1)
        assert "hunter2" not in refused.err
