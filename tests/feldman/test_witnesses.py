"""The search over distributions, its checker, and the lab command."""

import copy
import json
from fractions import Fraction
from itertools import combinations
from pathlib import Path

import pytest
import typer
from typer.testing import CliRunner

from statquery.cli.lab import lab
from statquery.errors import StatqueryError
from statquery.theory import (
    conjunctions,
    decision_lists,
    halfspaces,
    least_gamma,
    majorities,
    search_distributions,
    sq_dim,
)
from statquery.theory.checker import check, check_file
from statquery.theory.dimension import distinct
from statquery.theory.lab import run
from statquery.theory.lab.open_problem import baseline

LEAST = [
    (halfspaces(2, 2), {4: 0, 5: 1 / 2, 7: 1 / 2}),
    (conjunctions(3), {4: 0, 5: 1 / 3, 6: 1 / 3, 7: 2 / 5, 8: 1 / 2}),
    (majorities(5, 3), {4: 0, 5: 1 / 7, 6: 1 / 7, 7: 1 / 5, 10: 1 / 5}),
]


def command(*arguments):
    app = typer.Typer()
    app.command()(lab)
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


@pytest.mark.parametrize(("concepts", "least"), LEAST)
def test_least_gamma_over_every_subfamily(concepts, least):
    table = concepts.table[distinct(concepts.table)]
    for d, gamma in least.items():
        found = min(least_gamma(family)[0] for family in combinations(table, d))
        assert found == pytest.approx(gamma, abs=1e-9)


@pytest.mark.parametrize(("concepts", "least"), LEAST)
def test_the_search_reaches_the_known_optimum(concepts, least):
    for gamma, d in {gamma: d for d, gamma in least.items()}.items():
        witness = search_distributions(concepts, gamma, rounds=40)
        assert len(witness) == d
        assert sq_dim(concepts.table[witness.rows], gamma, witness.weights).lower == d


@pytest.mark.parametrize("make", [halfspaces, decision_lists])
def test_the_checker_accepts_a_witness_and_no_spoilt_one(make):
    concepts = make(4, 2)
    good = search_distributions(concepts, 1 / 3, rounds=20).certificate(concepts)
    assert check(good) > sq_dim(concepts, 1 / 3).upper
    spoilers = [
        lambda w: w.update(gamma="1/4"),
        lambda w: w.update(gamma="1"),
        lambda w: w.update(r=1),
        lambda w: w.update(n=3),
        lambda w: w.update(distribution={}),
        lambda w: w["functions"].append(w["functions"][0]),
        lambda w: w["functions"][0].update(variables=[0, -1]),
        lambda w: w["distribution"].update({"0000": -1}),
        lambda w: w["distribution"].update({"0000": 0.5}),
        lambda w: w["distribution"].update({"0000": 10**12}),
    ]
    for spoil in spoilers:
        spoil(bad := copy.deepcopy(good))
        with pytest.raises(StatqueryError):
            check(bad)


@pytest.mark.parametrize("text", [b"", b"{", b"[1]", b'{"class": 1}', b"\xff\x00", b"[" * 10**5])
def test_a_malformed_file_is_refused(tmp_path, text):
    (tmp_path / "w").write_bytes(text)
    with pytest.raises(StatqueryError, match=r"malformed|no witness"):
        check_file(tmp_path / "w")


def test_the_published_witnesses_hold():
    proved = check_file(Path(__file__).parents[2] / "docs" / "witnesses.jsonl")
    assert {row["r"] for row in proved} == {1, 2, 3, 4}


def test_the_baseline():
    assert baseline(15, 3, Fraction(1, 3)) == 25
    assert baseline(15, 4, Fraction(1, 4)) == 15


def test_the_command_saves_what_it_can_then_check(tmp_path):
    arguments = ["open-problem", "--set", "n=3,4", "--set", "r=2", "--set", "rounds=5", "--json"]
    rows = json.loads(command(*arguments, "--out", tmp_path / "new"))["rows"]
    assert rows == json.loads(command(*arguments))["rows"]
    assert "<svg" in (tmp_path / "new/open-problem.svg").read_text("utf-8")
    proved = json.loads(command("--check", tmp_path / "new/witnesses.jsonl", "--json"))["rows"]
    assert max(row["at least"] for row in proved) == max(r["d"] for r in rows if r["n"] == 4)
    assert "open-problem" in command()
    assert "57" in command("sq-dimension")


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("open-problen", {}, "Did you mean 'open-problem'"),
        ("open-problem", {"round": 1}, "Did you mean 'rounds'"),
        ("open-problem", {"n": "4,x"}, "whole number"),
        ("open-problem", {"seed": -1}, "0 or more"),
        ("open-problem", {"gamma": "1/0"}, "such as 1/4"),
        ("open-problem", {"n": 19}, "limit"),
    ],
)
def test_bad_settings(name, settings, message):
    with pytest.raises(StatqueryError, match=message):
        run(name, **settings)
