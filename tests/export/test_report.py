import html
import json
import re
import shutil
import subprocess
from dataclasses import replace
from functools import cache
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import polars as pl
import pytest

import statquery as sq
from statquery.noise.model import percent
from tests.export.models import fit_quietly, fitted, one_of_each
from tests.tables import case_b

ATTACK = "</pre></title></td><script>document.title='run'</script><img src=x>{{7*7}}&amp;"


class Page(HTMLParser):
    def __init__(self, markup):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(markup)
        self.text = " ".join(self.text.split())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes |= dict(attributes).keys()

    def handle_data(self, data):
        self.text += data


def written(model, folder, **options):
    model.report(folder / "report.html", **options)
    return (folder / "report.html").read_text("utf-8")


@cache
def hostile():
    frame, truth = case_b(1000)
    columns = {ATTACK + "x": np.where(truth, ATTACK + "high", "low"), ATTACK + "z": 1}
    frame = pd.DataFrame(columns | {ATTACK: np.where(frame.y, ATTACK + "yes", "no\u202e\x1b")})
    return fit_quietly(frame, ATTACK, model="rules", noise=0.2), frame[:5]


def test_it_gives_the_figures_and_what_they_assume(tmp_path):
    model = fit_quietly(case_b()[0], "y", model="rules")
    text = Page(written(model, tmp_path)).text
    for row, rate, (low, high) in zip(
        model.noise.matrix, model.noise.rates, model.noise.intervals, strict=True
    ):
        cells = " ".join(map(percent, [*row, rate]))
        assert f"{cells} ({percent(low)} to {percent(high)})" in text
    for each in model.metrics.values():
        assert f"{each.observed:.3f} {each}" in text
    for statement in model.noise.assumption, model.metrics.assumption, model.rules():
        assert " ".join(statement.split()) in text


def test_every_kind_of_model_shows_what_it_learned(tmp_path):
    for name, model in one_of_each().items():
        text = Page(written(model, tmp_path)).text
        if model.rules().startswith("Columns by importance"):
            for column, share in model.hypothesis.score.importances().items():
                assert f"{column} {percent(share)}" in text, name
        else:
            assert " ".join(model.rules().split()) in text, name


def test_rows_appear_only_on_request(tmp_path):
    frame = case_b(300)[0].assign(customer=[f"customer {i}!" for i in range(300)])
    model = fit_quietly(frame, "y", model="rules", noise=0.2)
    assert "customer 1!" not in written(model, tmp_path)
    for rows in frame[:2], pl.from_pandas(frame[:2]):
        page = written(model, tmp_path, rows=rows)
        assert "customer 1!" in page and "customer 2!" not in page
    with pytest.raises(sq.StatqueryError, match=r"1,001 rows.*at most 1,000"):
        model.report(tmp_path / "report.html", rows=np.zeros((1001, 1)))
    assert (tmp_path / "report.html").read_text("utf-8") == page


def test_users_text_stays_text(tmp_path):
    model, rows = hostile()
    page = Page(written(model, tmp_path, rows=rows))
    assert not page.tags & {"script", "img", "link", "a"} and not page.attributes & {"src", "href"}
    assert page.text.count(ATTACK) > 10 and "no\\u202e\\x1b" in page.text


def test_the_notebook_view_is_the_page_in_a_sandbox(tmp_path):
    model = hostile()[0]
    view = model._repr_html_()
    assert Page(view).tags == {"iframe"} and 'sandbox=""' in view
    assert html.unescape(re.search('srcdoc="([^"]*)"', view)[1]) == written(model, tmp_path)


def test_a_model_without_held_out_rows_says_so(tmp_path):
    model = replace(fitted("rules"), metrics=replace(fitted("rules").metrics, estimates={}))
    assert "Too few rows were held out" in written(model, tmp_path)


MEASURE = """<body><script>onload = () => {
  const found = [...document.querySelectorAll("iframe")].map(frame => {
    const page = frame.contentDocument, box = id => page.getElementById(id).getBoundingClientRect();
    return {
      overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
      beside: box("noise").top == box("quality").top,
      title: page.title,
      loaded: frame.contentWindow.performance.getEntriesByType("resource").length,
    };
  });
  document.body.textContent = JSON.stringify(found);
}</script>"""


@pytest.mark.browser
def test_in_a_browser_it_fits_wide_and_narrow_and_runs_nothing(tmp_path):
    many = fitted("linear", tuple(f"class number {k}" for k in range(15)))
    pages = [written(model, tmp_path) for model in (fitted("boosted"), many)]
    pages.append(written(hostile()[0], tmp_path, rows=hostile()[1]))
    frames = [
        f'<iframe width={width} srcdoc="{html.escape(page)}"></iframe>'
        for page in pages
        for width in (1200, 340)
    ]
    (tmp_path / "frames.html").write_text(
        "<meta charset=utf-8>" + MEASURE + "".join(frames), "utf-8"
    )
    command = [shutil.which("chromium") or "chrome", "--headless", "--no-sandbox", "--dump-dom"]
    command += ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    command += [f"--user-data-dir={tmp_path}/profile", (tmp_path / "frames.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
    found = json.loads(Page(dom).text)
    assert [(page["overflow"], page["loaded"]) for page in found] == [(0, 0)] * 6
    assert [page["beside"] for page in found[:2]] == [True, False]
    assert found[-1]["title"] == f"A model of “{ATTACK}”"
