"""What `job check --site` and `site check` say before a job has run."""

import json

import pytest
from study import NOISE, analysis_job, boosting_job, linear_job, shift_job
from tables import Bench

NETWORK = {"type": "torch.mlp", "layers": ["auto", 2]}
STATISTICS = {"tasks": "statistics", "type": "statistics", "dataset": "d"}
MAPPED = {
    "format": "csv",
    "label": "y",
    "train": "never-opened.csv",
    "columns": {"a": "A", "b": "B", "y": "Y", "ward": {"from": "Station", "private": True}},
}


@pytest.fixture
def preview(muster, tmp_path):
    bench = Bench(muster, tmp_path)

    def run(job, dataset=MAPPED, **policy):
        (config := tmp_path / "site.yml").write_text(json.dumps({"datasets": {"d": dataset}, "policy": policy}))
        ran = muster("job", "check", bench.job_folder(job), "--site", config, "--site-name", "north", check=False)
        return ran.returncode, " ".join((ran.stdout + ran.stderr).split())

    return run


def jobs_that_read(column):
    data = {"columns": ["a", column], "standardize": False}
    return [
        analysis_job({"type": "glm", "formula": f"y ~ a + {column}"}),
        analysis_job({"type": "describe", "columns": ["a", column]}),
        boosting_job(["a", column]),
        linear_job(data=data, model=NETWORK),
        linear_job(
            {"evaluate": {"test": {}, "subgroups": {column: ["x", "y"]}}}, data={"columns": ["a"]}, model=NETWORK
        ),
        shift_job(executors=[{"tasks": "train", "type": "shift"}, STATISTICS], data={"columns": ["a", column]}),
    ]


@pytest.mark.parametrize(("column", "cause"), [("ward", 'keeps the column "ward" private'), ("bb", 'did you mean "b"')])
def test_a_column_that_the_site_does_not_offer_is_refused(preview, column, cause):
    for job in jobs_that_read(column):
        code, said = preview(job)
        assert code == 1 and cause in said


def test_a_column_passes_if_the_site_offers_it_or_maps_none(preview):
    unmapped = {key: value for key, value in MAPPED.items() if key != "columns"}
    for offered, unknown in zip(jobs_that_read("b"), jobs_that_read("bb"), strict=True):
        assert preview(offered)[0] == 0 and preview(unknown, unmapped)[0] == 0


def test_a_dataset_that_the_site_lacks_is_refused(preview):
    job = boosting_job()
    job["site"]["executors"][0]["dataset"] = "dd"
    code, said = preview(job)
    assert code == 1 and 'no dataset "dd"; did you mean "d"?' in said


def test_controllers_that_send_the_same_share_a_paragraph(preview):
    job = analysis_job({"type": "glm", "formula": "y ~ a"})
    alone = preview(job)[1]
    job["server"]["controllers"].append({"type": "glm", "name": "other", "formula": "y ~ b"})
    assert preview(job)[1].count("For the task") == alone.count("For the task") > 0


def test_a_site_that_requires_masks_asks_an_unmasked_table_1_for_those(preview):
    code, said = preview(analysis_job({"type": "describe", "columns": ["a"]}), require_secure_aggregation=True)
    assert code == 1 and "describe without secure_aggregation" in said and "by_site" not in said


def test_the_cost_of_noise_counts_each_round_that_an_edge_may_run(preview):
    totals = []
    for controller in [{"rounds": 6}, {"rounds": 2, "edge_rounds": 3}]:
        job = shift_job(controller)
        job["site"]["task_result_filters"] = [NOISE]
        totals.append(preview(job)[1].split("in each of the 6 rounds at epsilon")[1].split()[0])
    assert totals[0] == totals[1]


def test_a_table_whose_statistics_nobody_would_send_fails_the_check(preview):
    code, said = preview(shift_job(data={"columns": ["a"]}))
    assert code == 2 and 'hands out the task "statistics"' in said
    assert preview(shift_job(data={"columns": ["a"], "statistics": {"a": [0, 1]}}))[0] == 0


def test_a_site_with_no_dataset_is_told_so(rig):
    checked = rig().run("site", "check", who="site-1")
    assert "site.yml lists none" in checked.stdout
