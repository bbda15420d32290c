"""`muster report`, and the dashboard's results, in a browser with no network."""

import base64
import csv
import json
import pathlib
import shutil
import xml.etree.ElementTree as ElementTree

import numpy as np
import pytest
from federation import wait_until
from study import Study, analysis_job, linear_job
from tables import Bench, classifier_job, patients

MARKUP = "<img src=x onerror='document.title=1'>&amp;\"</svg><script>document.title=1</script>"
RELEASED = pathlib.Path(__file__).parents[1] / "released/1/result"

# The texts of each picture that leave it or lie on another, and the tables that are wider than the page.
MISFITS = """
const misfits = [];
for (const svg of document.querySelectorAll(".report svg")) {
  const frame = svg.getBoundingClientRect();
  const boxes = [...svg.querySelectorAll("text")].map((text) => [text.textContent, text.getBoundingClientRect()]);
  for (const [place, [text, box]] of boxes.entries()) {
    if (!text) continue;
    if (box.left < frame.left || box.right > frame.right || box.top < frame.top || box.bottom > frame.bottom)
      misfits.push(text);
    for (const [other, near] of boxes.slice(0, place))
      if (other && box.left < near.right && near.left < box.right
          && box.top + 2 < near.bottom && near.top + 2 < box.bottom)
        misfits.push(`${text} on ${other}`);
  }
}
for (const box of document.querySelectorAll(".report .wide"))
  if (box.scrollWidth > box.clientWidth + 1) misfits.push(box.textContent.slice(0, 80));
return misfits;
"""


@pytest.fixture
def show(muster, browser, tmp_path):
    def open_report(result):
        muster("report", result, "--out", tmp_path / "report.html", "--parts", tmp_path / "parts")
        browser.driver.execute_cdp_cmd("Network.enable", {})
        offline = {"offline": True, "latency": 0, "downloadThroughput": -1, "uploadThroughput": -1}
        browser.driver.execute_cdp_cmd("Network.emulateNetworkConditions", offline)
        browser.driver.get((tmp_path / "report.html").as_uri())
        browser.fits_laptop_and_phone()
        assert browser.driver.execute_script(MISFITS) == []
        assert browser.driver.execute_script("return document.scripts.length + document.images.length") == 0
        assert browser.driver.get_log("browser") == []
        printed = browser.driver.execute_cdp_cmd("Page.printToPDF", {"paperWidth": 8.27, "paperHeight": 11.69})
        (tmp_path / "report.pdf").write_bytes(base64.b64decode(printed["data"]))
        figures = [ElementTree.parse(file) for file in tmp_path.glob("parts/*.svg")]
        assert len(figures) == browser.driver.execute_script("return document.querySelectorAll('svg').length")
        return browser.read("body")

    return open_report


def test_the_study_demo_ends_with_its_report(muster, show, browser, tmp_path):
    said = muster("demo", "--study", "--out", tmp_path / "study").stdout
    assert said.split()[-1] == str(tmp_path / "study/report.html")
    text = show(tmp_path / "study")
    assert (tmp_path / "report.html").read_text() == (tmp_path / "study/report.html").read_text()
    for words in [
        "Excluded",
        "Table S1. The flow of rows",
        "Table 1. The characteristics of the rows",
        "Odds ratio",
        "Hazard ratio",
        "Number at risk",
        "Efron's method",
        "Secure aggregation",
        "The seed was 0",
    ]:
        assert words in text
    with open(tmp_path / "study/analyses/mortality/coefficients.csv") as file:
        first = next(csv.DictReader(file))
    assert (
        "{:.2f} ({:.2f} to {:.2f})".format(*(float(first[key]) for key in ["ratio", "ratio_low", "ratio_high"])) in text
    )
    browser.press('a[download="figure-1.svg"]')
    wait_until((tmp_path / "figure-1.svg").exists)
    assert (tmp_path / "figure-1.svg").read_text() == (tmp_path / "parts/figure-1.svg").read_text()


def test_fifty_sites_long_names_and_markup_do_not_break_it(muster, show, browser, tmp_path):
    bench, wards = Bench(muster, tmp_path), [MARKUP, "=1+1", "W" * 150]
    for number in range(50):
        name = (
            f"{number:02}-"
            + ["university-hospital-of-the-northern-coastal-region-cardiology", "W" * 61, "x"][number % 3]
        )
        rows = {
            split: patients(120, (number, place), noise=1.5) for place, split in enumerate(["train", "val", "test"])
        }
        for own in rows.values():
            own |= {"ward": wards * 40, "days": np.abs(own["a"] * 300).round() + 1}
        bench.site(name, **({"test": rows["test"]} if number == 49 else rows))
    scoring = {"val": {}, "test": {}, "threshold": "val", "subgroups": ["ward"]}
    job = classifier_job(
        {"rounds": 6, "evaluate": scoring, "baselines": ["local"], "early_stopping": {"patience": 1, "min_delta": 0.05}}
    )
    job["data"] |= {"columns": ["a", "b", "ward"], "categorical": {"ward": wards}}
    job |= {"name": MARKUP, "model": {"type": "torch.mlp", "layers": ["auto", 2]}}
    job["site"]["executors"].append({"tasks": "analysis.*", "type": "analysis", "dataset": "d"})
    job["server"]["controllers"] += [
        {"type": "describe", "columns": ["a", "ward"], "by_site": True},
        {"type": "glm", "formula": "a ~ ward", "by_site": True},
        {"type": "kaplan_meier", "formula": "Surv(days, b > 0) ~ ward", "step": 30},
    ]
    ended = bench.simulate(job)
    assert ended.state == "completed", ended.reason
    text = show(ended.folder)
    assert browser.driver.title == browser.read("h1") == MARKUP
    for words in [
        f"ward={MARKUP}",
        "(external)",
        "its own model",
        "ROC curves",
        "Calibration",
        "Loss by round",
        "also chosen the model",
        "also chosen the threshold",
    ]:
        assert words in text
    for file in tmp_path.glob("parts/*.csv"):
        assert not any(cell.strip().startswith("=") for row in csv.reader(file.open()) for cell in row)


def test_a_result_of_release_1_gives_a_report(show):
    text = show(RELEASED)
    assert "step by round" in text and "ε = 1e+10" in text and "frozen.rounds" in text


def test_table_1_describes_the_rows_whichever_analysis_comes_first(muster, show, tmp_path):
    bench = Bench(muster, tmp_path)
    bench.site("north", train=patients(120, 1))
    job = analysis_job({"type": "glm", "name": "a-fit", "formula": "a ~ b"})
    job["server"]["controllers"].append({"type": "describe", "columns": ["a"]})
    assert "Table 1. The characteristics of the rows" in show(bench.simulate(job).folder)


def test_a_job_that_has_finished_no_round_claims_no_method(muster, show, tmp_path):
    bench = Bench(muster, tmp_path)
    bench.site("north", train=patients(120, 1))
    ended = bench.simulate(analysis_job({"type": "glm", "formula": "a ~ absent", "max_failed_rounds": 1}))
    text = show(ended.folder)
    assert ended.state == "failed" and "no methods to report" in text and "The study ran" not in text


def test_what_is_no_result_is_refused_and_no_file_is_lost(muster, tmp_path):
    def refusal(*arguments):
        ran = muster("report", *arguments, check=False, cwd=tmp_path)
        assert ran.returncode == 2
        return ran.stderr

    assert "it has no summary.json" in refusal(tmp_path)
    result = shutil.copytree(RELEASED, tmp_path / "result")
    (tmp_path / "report.html").write_text("my own notes")
    assert "--overwrite" in refusal(result) and (tmp_path / "report.html").read_text() == "my own notes"
    (result / "summary.json").write_text(json.dumps({"format": 1}))
    assert "not as Muster wrote it" in refusal(result, "--overwrite")
    (result / "summary.json").write_text(json.dumps({"format": 2}))
    assert "upgrade Muster" in refusal(result, "--overwrite")


@pytest.fixture
def federation(program, tmp_path):
    with Study(program, tmp_path) as study:
        yield study


def test_the_dashboard_opens_on_a_finished_jobs_results(federation, dashboard, browser, muster, tmp_path):
    ended = federation.complete(linear_job({"rounds": 3, "evaluate": {"test": {}}}, name=MARKUP))
    muster("report", ended.folder, "--out", tmp_path / "report.html", "--parts", tmp_path / "parts")
    drawn = ElementTree.parse(tmp_path / "parts/figure-1.svg").findall(".//{*}path")[-1].get("d")
    for url in [f"{dashboard('lead')}#/job/{ended.id}", dashboard("folder", "--result", ended.folder)]:
        browser.driver.get(url)
        browser.shows("#results", "RMSE by round")
        assert drawn in browser.read("#results svg", "outerHTML") and browser.read("#results h1") == MARKUP
        browser.fits_laptop_and_phone()
        browser.press("#show-rounds")
        wait_until(lambda: browser.points() == 3)
        assert browser.read("#results", "hidden") and browser.driver.get_log("browser") == []
