"""Table 1, and what analyses withhold."""

import csv
import json

import numpy as np
import pandas as pd
import pytest
from analyses import CATEGORIES, Analysed, analyse, cohort, study_job
from federation import wait_until
from study import Study

EXACT = ["--min-count", 1]
TABLE = {"type": "describe", "columns": ["age", "big", "dose", "ward"], "by": "sex"}
SMALL = [1, 2, 3, 4]


@pytest.mark.parametrize(("seed", "masked"), [(0, False), (1, True), (2, False), (3, True)])
def test_the_table_is_that_of_the_pooled_rows(bench, seed, masked):
    rows = cohort(seed)
    result = analyse(bench, rows, [TABLE], *EXACT, masked=masked)
    summary = result.table("describe", "summary.csv")
    assert set(summary.site) == {"(pooled)", *([] if masked else rows.site)}
    for line in summary.itertuples():
        own = rows[
            ((rows.site == line.site) | (line.site == "(pooled)"))
            & ((rows.sex == line.group) | (line.group == "(all)"))
        ][line.column]
        assert line.missing == own.isna().sum()
        if line.column == "ward":
            assert (line.n, line.percent) == pytest.approx(
                ((own == line.level).sum(), 100 * (own.dropna() == line.level).mean())
            )
            continue
        shift = 1e9 * (line.column == "big")
        assert (line.n, line.sd) == pytest.approx((own.count(), (own - shift).std()), rel=1e-7)
        assert line.mean == pytest.approx(own.mean(), rel=1e-14)
        quartiles = (own - shift).quantile([0.25, 0.5, 0.75])
        np.testing.assert_allclose(
            np.array([line.q1, line.median, line.q3]) - shift,
            quartiles,
            rtol=1e-12 if line.column == "age" else 5e-3,
            atol=0 if line.column == "age" else 5e-3,
        )
    women, men = (own for _, own in rows.groupby("sex"))
    smd = result.fit("describe")["smd"]
    assert smd["age"] == pytest.approx(
        abs(women.age.mean() - men.age.mean()) / np.sqrt((women.age.var() + men.age.var()) / 2)
    )
    p, q = (own.ward.value_counts(normalize=True)[["b", "c"]].values for own in (women, men))
    assert smd["ward"] == pytest.approx(
        np.sqrt((p - q) @ np.linalg.solve((np.diag(p + q) - np.outer(p, p) - np.outer(q, q)) / 2, p - q))
    )
    for bar in (
        result.table("describe", "histograms.csv")
        .query("site == '(pooled)' and column == 'age' and group == 'F'")
        .values
    ):
        assert bar[5] == women.age.between(bar[3], bar[4], "left").sum()
    table1 = result.table("describe", "table1.csv").set_index("Characteristic")
    assert list(table1) == ["Overall", "sex=F", "sex=M", "SMD"]
    assert table1.loc["age, mean (SD)", "sex=M"] == f"{men.age.mean():.1f} ({men.age.std():.1f})"
    assert table1.loc["  b", "sex=F"] == f"{(women.ward == 'b').sum()} ({100 * p[0]:.1f})"


def sparse_cohort(seed):
    """Its sites have many small cells."""
    draw = np.random.default_rng(seed)
    count = draw.integers(40, 160)
    rows = pd.DataFrame(
        {
            "sex": draw.choice(CATEGORIES["sex"], count, p=draw.dirichlet([1, 0.5])),
            "ward": draw.choice(CATEGORIES["ward"], count, p=draw.dirichlet([0.5] * 3)),
            "age": draw.normal(60, 9, count).round(),
            "flag": (draw.random(count) < 0.03) * 1,
            "site": [f"site-{n % 4}" for n in range(count)],
        }
    )
    for column in ["ward", "age"]:
        rows.loc[draw.random(count) < draw.choice([0, 0.02, 0.3]), column] = np.nan
    return rows


@pytest.mark.parametrize("masked", [False, True])
def test_no_small_count_is_in_a_table_or_follows_from_its_totals(bench, masked):
    withheld = 0
    for seed in range(15):
        rows = sparse_cohort(seed)
        result = analyse(bench, rows, [{**TABLE, "columns": ["age", "ward", "flag"]}], masked=masked)
        summary, bars = result.table("describe", "summary.csv"), result.table("describe", "histograms.csv")
        assert not summary[["n", "missing"]].isin(SMALL).any(axis=None) and not bars.n.isin(SMALL).any()
        for (site, group, column), lines in summary.groupby(["site", "group", "column"]):
            own = rows[((rows.site == site) | (site == "(pooled)")) & ((rows.sex == group) | (group == "(all)"))][
                column
            ]
            shown = np.array([*lines.n, lines.missing.iloc[0]])
            true = np.array(
                [*(own.eq(level).sum() if column == "ward" else own.count() for level in lines.level), own.isna().sum()]
            )
            hidden = np.isnan(shown)
            assert (
                (shown == true)[~hidden].all()
                and (hidden.all() or true[hidden].sum() not in SMALL)
                and hidden.sum() != 1
            )
            assert not hidden.any() or "withheld" in result.notes("describe") or site != "(pooled)"
            withheld += hidden.sum()
            if hidden.any():
                assert bars.query("site == @site and group == @group and column == @column").empty
            mean = lines["mean"].iloc[0]
            if column == "flag" and own.sum() in SMALL:
                assert np.isnan(mean)
            if not np.isnan(mean):
                assert mean == pytest.approx(own.mean(), abs=own.std() / 3 if hidden.any() else 1e-12)
    assert withheld > 30


@pytest.mark.parametrize("masked", [False, True])
def test_a_means_digits_do_not_tell_a_withheld_count(bench, masked):
    rows = cohort(1, 400).assign(age=np.random.default_rng(0).integers(20, 90, 400).astype(float))
    rows.loc[rows.index[:2], "age"] = np.nan
    summary = analyse(bench, rows, [{"type": "describe", "columns": ["age"]}], masked=masked).table(
        "describe", "summary.csv"
    )
    hidden = summary[summary.n.isna()]
    assert len(hidden) > 0
    for line in hidden.itertuples():
        own = rows.age[(rows.site == line.site) | (line.site == "(pooled)")]
        assert 1e-6 < abs(line.mean - own.mean()) < 4 * own.std() / len(own)
        assert 1e-6 < abs(line.sd - own.std()) < 4 * own.std() / len(own)


def test_under_masks_the_highest_floor_holds_for_all(bench):
    rows = cohort(1).dropna()
    rows.loc[rows[rows.ward == "c"].index[8:], "ward"] = "b"
    model = {"type": "glm", "formula": "level ~ ward"}
    curves = {"type": "kaplan_meier", "formula": "Surv(days, died) ~ ward"}
    assert analyse(bench, rows, [model], masked=True).fit("glm")["converged"]
    strict = {"site-1": {"min_count": 10, "share_points": False}}
    assert (
        'a category of "ward" has fewer than 10 rows at all sites together'
        in analyse(bench, rows, [model], masked=True, policies=strict).ended.reason
    )
    result = analyse(bench, rows, [{"type": "describe", "columns": ["ward"]}, curves], masked=True, policies=strict)
    assert list(result.table("describe", "summary.csv").n.isna()).count(True) == 2
    assert len(result.fit("kaplan_meier")["groups"]) == 1 and "The curve of ward=c is withheld" in result.notes(
        "kaplan_meier"
    )
    # With the site as a term, each site's own sums would show.
    assert "does not hide" in analyse(bench, rows, [{**model, "formula": "level ~ site"}], masked=True).notes("glm")
    assert "refuse" in analyse(bench, rows, [{**model, "formula": "level ~ ward + site"}], masked=True).ended.reason


def test_a_site_that_is_too_small_sits_out_or_refuses(bench):
    rows = cohort(1, 800).dropna()
    tiny = pd.concat([rows, rows[:3].assign(site="tiny")])
    result = analyse(bench, tiny, [{"type": "glm", "formula": "level ~ age"}])
    assert result.fit("glm")["rows"] == len(rows) and "The rows of tiny are not in this analysis" in result.notes("glm")
    small = pd.concat([rows, rows[:8].assign(site="small")])
    assert (
        "small refuses glm: the model has more than a third"
        in analyse(bench, small, [{"type": "glm", "formula": "level ~ age + dose"}], masked=True).ended.reason
    )


@pytest.mark.parametrize(
    ("policy", "controller", "refusal"),
    [
        ({"privacy_budget": {"d": {"epsilon": 100}}}, TABLE, "privacy budget"),
        ({"require_secure_aggregation": True}, {**TABLE, "by_site": True}, "figures by site"),
        ({"require_secure_aggregation": True}, {"type": "glm", "formula": "level ~ site"}, "figures by site"),
    ],
)
def test_a_sites_policy_refuses_what_it_cannot_protect(bench, policy, controller, refusal):
    rows = cohort(1)
    assert (
        refusal
        in analyse(bench, rows, [controller], masked=True, policies=dict.fromkeys(rows.site, policy)).ended.reason
    )


def test_site_check_says_beforehand_that_the_site_would_refuse(muster, lone_kit, steward, bench, tmp_path):
    cohort(1, 20).assign(ward=["a", "b"] * 9 + ["c"] * 2).to_csv(tmp_path / "t.csv", index=False)
    config, job = (
        steward.config({"format": "csv", "train": tmp_path / "t.csv"}),
        study_job([TABLE, {"type": "glm", "formula": "level ~ ward"}]),
    )
    shown = muster(
        "site", "check", "--kit", lone_kit, "--config", config, "--job", bench.job_folder(job), check=False
    ).stdout
    assert "ok      dataset d" in shown and 'would decline controller 2 (glm): a category of "ward"' in shown


def test_a_category_that_looks_like_a_formula_stays_text(bench):
    names = {"a": "=1+1", "b": "@SUM(A1)", "c": "-2+3"}
    rows = cohort(1).replace({"ward": names}).rename(columns={"age": "=age"})
    controllers = [
        {"type": "describe", "columns": ["ward", "=age", "level"], "by": "ward"},
        {"type": "glm", "formula": "level ~ `=age` + ward"},
        {"type": "kaplan_meier", "formula": "Surv(days, died) ~ ward"},
    ]
    result = analyse(bench, rows, controllers, *EXACT, categorical={"ward": list(names.values())})
    cells = [
        cell
        for name, contents in result.files().items()
        if name.endswith(".csv")
        for row in csv.reader(contents.decode().splitlines())
        for cell in row
    ]
    assert "'=1+1" in cells and "'=age" in cells
    for cell in cells:
        assert not cell.strip().startswith(("=", "+", "@", "-2+"))
        if cell.startswith("-"):
            float(cell)


ALL = [
    TABLE,
    {"type": "glm", "family": "binomial", "formula": "sick ~ age + sex"},
    {"type": "cox", "formula": "Surv(days, died) ~ age"},
    {"type": "kaplan_meier", "formula": "Surv(days, died) ~ sex"},
]


@pytest.mark.parametrize("masked", [False, True])
def test_edges_change_no_byte(bench, masked):
    rows = cohort(3, 1500)
    direct = analyse(bench, rows, ALL, masked=masked, policies={"site-1": {"min_count": 7}})
    assert direct.fit("glm")["min_count"] == 7
    assert (
        analyse(bench, rows, ALL, "--edges", 2, masked=masked, policies={"site-1": {"min_count": 7}}).files()
        == direct.files()
    )


def test_killing_the_server_and_a_site_in_mid_analysis_changes_no_byte(program, tmp_path):
    rows = cohort(3, 20_000)
    # So many take long enough to be in the middle of one.
    job = study_job([{**one, "name": f"{one['type']}{n}"} for n in range(6) for one in ALL], masked=True)
    job["sites"]["min"] = 4
    with Study(program, tmp_path, sites=4) as study:
        for site, (_, own) in zip(study.sites, rows.groupby("site"), strict=True):
            own.to_csv(study.table(site), index=False)
            study.configure(site, {"datasets": {"d": {"format": "csv", "train": "train.csv"}}})
        calm, running = Analysed(study.complete(job)), study.submit(job)
        for done, name in [(1, "server"), (6, "site-2"), (11, "server")]:
            wait_until(lambda done=done: study.status(running)["round"] >= done)
            assert study.status(running)["state"] == "running"
            study.processes[name].kill()
            study.processes[name].wait()
            study.start(name, name.split("-")[0], "start", "--kit", tmp_path / "kits" / name)
            study.await_server()
        crashed = Analysed(study.finish(running))
        assert crashed.ended.state == "completed" and crashed.files() == calm.files() and len(calm.files()) > 70
        assert "Hazard ratio" in study.admin("job", "watch", running)


def test_the_demo_finds_the_effects_that_its_exports_were_made_with(muster, tmp_path):
    shown = muster("demo", "--study", "--out", tmp_path / "out").stdout
    assert (
        all(word in shown for word in ["Table 1", "Odds ratio", "Hazard ratio", "Log-rank"])
        and "withheld " not in shown.split("Rows used")[0]
    )
    for name, truth in [("readmission", 0.6), ("mortality", 0.7)]:
        effect = pd.read_csv(tmp_path / f"out/analyses/{name}/coefficients.csv").set_index("term").loc["treatment=new"]
        assert effect.ratio_low < truth < effect.ratio_high < 1
    summary = pd.read_csv(tmp_path / "out/analyses/describe/summary.csv").query("group == '(all)'").set_index("column")
    assert summary.n["age"] == 2000 and 1.1 < summary["mean"]["creatinine"] < 1.3
    muster("job", "new", tmp_path / "job", "--from", "study")
    muster("simulate", tmp_path / "job", "--sites", tmp_path / "out/hospitals", "--out", tmp_path / "again")
    assert json.loads((tmp_path / "again/analyses/mortality/fit.json").read_text())["converged"]
