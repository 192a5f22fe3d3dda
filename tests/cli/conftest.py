import json
from dataclasses import dataclass

import pytest

from statquery.cli import run
from tests.tables import case_b


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out, parse_constant=pytest.fail)


@pytest.fixture
def statquery(capfd, monkeypatch, tmp_path):
    """Runs the command in this process, in an empty folder. Words are split on spaces."""
    monkeypatch.chdir(tmp_path)

    def call(line, *more):
        code = run([*line.split(), *map(str, more)])
        out, err = capfd.readouterr()
        lines = [line for line in err.splitlines(True) if not line.startswith("Compiling")]
        return Result(code, out, "".join(lines))

    return call


@pytest.fixture
def loans(statquery):
    """loans.csv, whose column y is the returned column `truth` with 20% flipped."""
    table, truth = case_b(2000)
    table["y"] = table["y"].map({0: "no", 1: "yes"})
    table.to_csv("loans.csv", index=False)
    return table.assign(truth=["yes" if flag else "no" for flag in truth])


@pytest.fixture
def saved(statquery, loans):
    """m.sq, fitted to loans.csv."""
    return statquery("fit loans.csv --label y --model boosted --noise 0.2 --out m.sq --json").json
