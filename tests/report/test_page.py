import html
import json
import os
import re
import shutil
import subprocess
import sys
import types

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import eout
from eout.report.charts import HEIGHT, WIDTH, Series, chart
from eout.report.page import render_page
from tests.made_up import QUICK, customers, noisy_line

ODD_NAME, ODD_LABEL = "年龄 <b>$x$</b>", "流失 <i>&amp;"
# Runs in the browser: what sticks out of the page or of its chart, what overlaps, and what was fetched.
INSPECT = """
onload = () => document.body.textContent = JSON.stringify([...document.querySelectorAll("iframe")].map(frame => {
  const page = frame.contentDocument, faults = [], box = element => element.getBoundingClientRect();
  if (page.documentElement.scrollWidth > page.documentElement.clientWidth) faults.push("too wide");
  if (frame.contentWindow.performance.getEntriesByType("resource").length) faults.push("fetches");
  for (const cell of page.querySelectorAll("td, th"))
    if (cell.scrollWidth > cell.clientWidth + 1) faults.push("cut off: " + cell.textContent);
  for (const svg of page.querySelectorAll("svg")) {
    const labels = [...svg.querySelectorAll("text")].map(box), outer = box(svg);
    if (labels.some(a => a.left < outer.left || a.right > outer.right)) faults.push("a tick is cut off");
    if (labels.some((a, i) => labels.slice(0, i).some(
      b => a.left < b.right && b.left < a.right && a.top < b.bottom - 2 && b.top < a.bottom - 2
    ))) faults.push("ticks overlap");
  }
  return {faults, text: page.body.innerText, charts: page.querySelectorAll("svg").length};
}));
"""


@pytest.fixture(scope="module")
def results():
    odd = customers().rename(columns={"age": ODD_NAME, "plan": "a_long_name_" * 8})
    letters, wide = noisy_line(1500, noise=0.3), noisy_line(400, 80)
    return {
        "binary": eout.learn(
            odd.assign(churn=odd.churn.replace("yes", ODD_LABEL)), "churn", drop="spend", models=QUICK
        ),
        "26 classes": eout.learn(
            letters.assign(y=pd.qcut(letters.y, 26).astype(str)), "y", models=["linear"]
        ),
        "in time": eout.learn(odd, "spend", time="joined", models=QUICK),
        "80 columns": eout.learn(wide.assign(y=wide.y * 1e7), "y", models=["linear"]),
    }


@pytest.mark.skipif(shutil.which("chromium") is None, reason="chromium is not on the PATH")
def test_reports_fit_a_desktop_and_a_phone(results, tmp_path):
    frames = "".join(
        f'<iframe width="{width}" srcdoc="{html.escape(render_page(result.to_dict()))}"></iframe>'
        for result in results.values()
        for width in (1200, 375)
    )
    (tmp_path / "frames.html").write_text(
        f'<meta charset="utf-8">{frames}<script>{INSPECT}</script>', "utf-8"
    )
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
    flags += " disable-sync dump-dom" + " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = ["chromium", *(f"--{flag}" for flag in flags.split()), f"--user-data-dir={tmp_path}"]
    dom = subprocess.run(
        [*command, (tmp_path / "frames.html").as_uri()], capture_output=True, check=True
    ).stdout
    pages = json.loads(html.unescape(re.search("<body>(.*)</body>", dom.decode(), re.DOTALL)[1]))
    assert [page["faults"] for page in pages] == [[]] * 8
    assert all(page["charts"] >= 2 and "expect" in page["text"][:400] for page in pages)
    assert ODD_NAME in pages[0]["text"]
    assert ODD_LABEL in pages[0]["text"]
    assert "The top 10% by score holds" in pages[0]["text"]
    assert "Errors over time" in pages[4]["text"]


def test_a_report_is_small_and_shows_itself_in_a_notebook(results):
    for result in results.values():
        assert len(render_page(result.to_dict()).encode()) < 200_000
        assert result._repr_html_().startswith('<iframe sandbox="allow-same-origin" srcdoc=')


def test_clusters_get_a_report_too(tmp_path):
    blobs = (
        noisy_line(200)[["x0", "x1"]].add(9 * (np.arange(200) % 2), axis=0).rename(columns={"x0": ODD_NAME})
    )
    eout.cluster(blobs, out=tmp_path)
    page = (tmp_path / "report.html").read_text("utf-8")
    assert (page.count("<svg"), page.count("<h3>")) == (2, 2)
    assert html.escape(ODD_NAME) in page


def test_a_notebook_shows_progress(monkeypatch):
    shown = []
    line = types.SimpleNamespace(update=lambda content, raw: shown.append(content["text/plain"]))
    display = types.SimpleNamespace(display=lambda *_, **__: line)
    shell = types.SimpleNamespace(kernel=None)
    monkeypatch.setitem(
        sys.modules, "IPython", types.SimpleNamespace(get_ipython=lambda: shell, display=display)
    )
    eout.learn(noisy_line(), "y", models=["linear"])
    assert (shown[0], shown[-1]) == ("Reading the table...", "")


@given(
    st.lists(st.floats(-1e100, 1e100), min_size=1, max_size=5), st.sampled_from(["number", "share", "date"])
)
def test_every_point_lies_inside_its_chart(values, kind):
    [(_, points)] = chart("", "", "", [Series(values, values[::-1])], x_as=kind, y_as=kind).marks
    assert all(0 <= x <= WIDTH and 0 <= y <= HEIGHT for x, y in points)


@pytest.mark.parametrize("target", ["churn", "spend"])
def test_the_coefficients_reproduce_the_model(target):
    table = customers()[["age", "plan", target]]
    result = eout.learn(table, target, models=["linear"], positive="no" if target == "churn" else None)
    fitted = result.to_dict()["coefficients"]
    weight = {term["term"]: term["weights"][0] for term in fitted["terms"]}
    score, row = (
        fitted["intercept"][0] + 40 * weight["per unit"] + weight["is pro"],
        {"age": 40, "plan": "pro"},
    )
    if target == "churn":
        assert result.model.predict_proba(row)[0, 0] == pytest.approx(1 / (1 + np.exp(-score)), abs=1e-4)
    else:
        assert result.model.predict(row)[0] == pytest.approx(
            np.exp(score) if fitted["scale"] == "log" else score
        )


def test_importances_effects_and_explanations_follow_the_rule():
    table = noisy_line(1500, noise=0.1).assign(idle=np.random.default_rng(5).normal(size=1500))
    result = eout.learn(table, "y", models=["linear"])
    summary = result.to_dict()
    assert [entry["column"] for entry in summary["importance"]] == ["x0", "x1", "x2", "idle"]
    effect = summary["effects"][0]
    assert np.polyfit(effect["values"], effect["predictions"], 1)[0] == pytest.approx(1.5, abs=0.02)
    pushes = result.model.explain({"x0": 0, "x1": 2, "x2": -1, "idle": 3})
    assert np.concatenate(list(pushes.values())) == pytest.approx([0, 2.2, -0.7, 0], abs=0.12)
