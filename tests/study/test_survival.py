"""Cox models, curves and the log-rank test, beside statsmodels and R's `survival`."""

import pathlib
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from analyses import analyse, cohort

EXACT = ["--min-count", 1]
COX = "Surv(days, died) ~ age * sex + big + log(dose) + strata(ward) + offset(years / 10)"
R = """
library(survival)
rows <- read.csv(commandArgs(TRUE)[1], na.strings = "")
rows$big <- rows$big - 1e9
out <- function(name, table) {
  write.csv(format(table, digits = 17), file.path(commandArgs(TRUE)[2], name), row.names = FALSE)
}
cox <- coxph(Surv(days, died) ~ age * sex + big + log(dose) + strata(ward, site) + offset(years / 10), rows,
             control = coxph.control(eps = 1e-14, toler.chol = 1e-15, iter.max = 100))
out("cox.csv", data.frame(summary(cox)$coefficients[, c(1, 3, 4, 5)], confint(cox),
                         cox$loglik[2], summary(cox)$logtest[1]))
rows$time <- 2 * ceiling(rows$days / 2)
curves <- survfit(Surv(time, died) ~ sex + ward, rows, conf.type = "log-log")
out("curve.csv", with(curves, data.frame(time, n.risk, n.event, n.censor, surv, lower, upper)))
out("medians.csv", data.frame(summary(curves)$table[, c("median", "0.95LCL", "0.95UCL")]))
test <- survdiff(Surv(time, died) ~ sex + ward, rows)
out("test.csv", data.frame(test$chisq, test$pvalue))
"""


def from_r(rows, folder):
    rows.to_csv(folder / "pooled.csv", index=False)
    (folder / "oracle.R").write_text(R)
    subprocess.run(
        [pathlib.Path(sys.executable).with_name("Rscript"), folder / "oracle.R", folder / "pooled.csv", folder],
        check=True,
    )
    return {
        name: pd.read_csv(folder / f"{name}.csv", dtype=str)
        .map(lambda cell: float(str(cell).replace("NA", "nan")))
        .values
        for name in ["cox", "curve", "medians", "test"]
    }


@pytest.mark.parametrize(("seed", "masked"), [(seed, seed % 2 == 1) for seed in range(6)])
def test_survival_is_that_of_the_pooled_rows(bench, tmp_path, seed, masked):
    rows = cohort(seed, count=[150, 400, 2000][seed % 3], sites=4 if masked else 2 + seed)
    if seed >= 3:
        rows.loc[rows.site == "site-0", "died"] = 0
    controllers = [
        {"type": "cox", "formula": COX},
        {"type": "kaplan_meier", "formula": "Surv(days, died) ~ sex + ward", "step": 2},
    ]
    result, r = analyse(bench, rows, controllers, *EXACT, masked=masked), from_r(rows, tmp_path)
    cox, fit = result.table("cox"), result.fit("cox")
    assert list(cox.term) == ["age", "sex=M", "big", "log(dose)", "age:sex=M"]
    np.testing.assert_allclose(
        cox[["estimate", "std_error", "statistic", "p_value", "conf_low", "conf_high"]],
        r["cox"][:, :6],
        rtol=1e-8,
        atol=1e-11,
    )
    np.testing.assert_allclose(
        [fit["log_likelihood"], fit["likelihood_ratio"]["statistic"]], r["cox"][0, 6:], rtol=1e-8
    )
    assert all(("no events at" in result.notes(name)) == (seed >= 3) for name in ["cox", "kaplan_meier"])

    whole = rows.dropna()
    male = (whole.sex == "M") * 1
    inputs = np.column_stack([whole.age, male, whole.big - 1e9, np.log(whole.dose), whole.age * male])
    strata = (whole.site + whole.ward).astype("category").cat.codes.values
    fitted = sm.PHReg(
        whole.days.values, inputs, whole.died.values, strata=strata, offset=whole.years.values / 10, ties="efron"
    ).fit(tol=1e-12)
    np.testing.assert_allclose(
        cox[["estimate", "std_error", "p_value"]].T, [fitted.params, fitted.bse, fitted.pvalues], rtol=1e-8, atol=1e-11
    )

    curve, fit = result.table("kaplan_meier", "curve.csv"), result.fit("kaplan_meier")
    np.testing.assert_allclose(curve.drop(columns="group"), r["curve"], rtol=1e-10)
    medians = [[own[key] for key in ["median", "median_low", "median_high"]] for own in fit["groups"].values()]
    np.testing.assert_allclose(np.array(medians, float), r["medians"])
    np.testing.assert_allclose([fit["log_rank"]["statistic"], fit["log_rank"]["p_value"]], r["test"][0], rtol=1e-8)
    whole = rows.dropna(subset="ward").assign(
        time=2 * np.ceil(rows.days / 2), group="sex=" + rows.sex + ", ward=" + rows.ward
    )
    for group, own in whole.groupby("group"):
        np.testing.assert_allclose(
            curve[(curve.group == group) & (curve.events > 0)].survival,
            sm.SurvfuncRight(own.time, own.died).surv_prob,
            atol=1e-12,
        )
    assert fit["log_rank"]["statistic"] == pytest.approx(
        sm.duration.survdiff(whole.time.values, whole.died.values, whole.group.to_numpy(str))[0], rel=1e-8
    )


def test_cox_names_a_term_that_only_differs_between_sites_and_one_with_no_events(bench):
    rows = cohort(1).dropna()
    rows["beds"] = rows.site.str[-1].astype(int) * 0.1
    rows.loc[rows.ward == "c", "died"] = 0
    result = analyse(bench, rows, [{"type": "cox", "formula": "Surv(days, died == 1) ~ beds + age + ward"}], *EXACT)
    fit = result.fit("cox")
    assert (fit["aliased"], fit["separated"]) == (["beds"], ["ward=c"])
    assert list(result.table("cox").dropna().term) == ["age", "ward=b"]
    result = analyse(bench, rows.assign(died=0), [{"type": "cox", "formula": "Surv(days, died) ~ age"}], *EXACT)
    assert "No site has any event" in result.notes("cox") and result.table("cox").estimate.isna().all()


def test_an_event_that_is_coded_1_and_2_gets_the_way_to_say_so(bench):
    result = analyse(
        bench, cohort(1).assign(died=lambda rows: rows.died + 1), [{"type": "cox", "formula": "Surv(days, died) ~ age"}]
    )
    assert "as in Surv(time, status == 2)" in result.ended.reason


@pytest.mark.parametrize("masked", [False, True])
def test_a_curve_at_the_default_floor_stays_close_and_shows_no_small_count(bench, masked):
    rows = cohort(2, 1500)
    rows["days"] = rows.days * 30 - np.random.default_rng(0).integers(0, 30, len(rows))
    result = analyse(bench, rows, [{"type": "kaplan_meier", "formula": "Surv(days, died) ~ sex"}], masked=masked)
    curve = result.table("kaplan_meier", "curve.csv")
    assert not curve[["at_risk", "events", "censored"]].isin([1, 2, 3, 4]).any(axis=None)
    assert ("approximate" in result.notes("kaplan_meier")) != masked
    test = result.fit("kaplan_meier")["log_rank"]
    strata = None if masked else rows.site.to_numpy(str)
    assert test["stratified_by_site"] != masked
    assert test["statistic"] == pytest.approx(
        sm.duration.survdiff(rows.days.values, rows.died.values, rows.sex.to_numpy(str), strata=strata)[0], rel=1e-8
    )
    for sex, own in rows.groupby("sex"):
        exact, ours = sm.SurvfuncRight(own.days, own.died), curve[curve.group == f"sex={sex}"]
        assert (ours.at_risk.iloc[0], ours.events.sum()) == (len(own), own.died.sum())
        np.testing.assert_allclose(
            ours.survival,
            np.r_[1, exact.surv_prob][np.searchsorted(exact.surv_times, ours.time, "right")],
            atol=0.005 if masked else 0.05,
        )
        assert ours.survival.is_monotonic_decreasing
        for name in ["survival", "conf_low", "conf_high"]:
            np.testing.assert_allclose(ours[name], ours[name].round(3), atol=1e-15)
        assert ours.time.max() != own.days.max()
