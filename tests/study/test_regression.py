"""GLMs beside statsmodels on the pooled rows."""

import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from analyses import CATEGORIES, Analysed, analyse, cohort, study_job
from exports import CATEGORIES as HEART_CATEGORIES
from exports import export_sites
from statsmodels.stats.meta_analysis import combine_effects

EXACT = ["--min-count", 1]
FAMILIES = {"gaussian": sm.families.Gaussian, "binomial": sm.families.Binomial, "poisson": sm.families.Poisson}
MODELS = [
    ("gaussian", "level ~ age * sex + big + log(dose) + I(age^2) + ward", {}),
    ("gaussian", "level ~ ward + big + dose:sex - 1", {"robust": True}),
    ("binomial", "sick ~ age + big + sex * ward", {}),
    ("binomial", "sick ~ age + dose - 1", {"robust": True}),
    ("poisson", "visits ~ big + sex + site + offset(log(years))", {}),
    ("poisson", "sick ~ (age + sex + dose)^2", {"robust": True}),
]


def term_name(patsy):
    return (
        re.sub(r"\[(?:T\.)?(.*?)\]", r"=\1", patsy)
        .replace("Intercept", "(Intercept)")
        .replace("np.", "")
        .replace(" ** ", "^")
    )


def oracle(rows, family, formula, robust=False):
    """statsmodels cannot tell a column near 1e9 from the intercept, so it gets that column less 1e9."""
    plain = formula.replace(" + offset(log(years))", "").replace("^", "**").replace("log(", "np.log(")
    offset = np.log(rows.years) if "offset" in formula else None
    model = smf.glm(plain, rows.assign(big=rows.big - 1e9), family=FAMILIES[family](), offset=offset, missing="drop")
    fitted = model.fit(
        tol=1e-13, tol_criterion="params", cov_type="HC0" if robust else "nonrobust", use_t=family == "gaussian"
    )
    terms = [term_name(name) for name in fitted.params.index]
    shift = np.eye(len(terms))
    if "big" in terms:
        shift[
            [
                place
                for place, term in enumerate(terms)
                if term == "(Intercept)" or ("- 1" in formula and term.startswith("ward="))
            ],
            terms.index("big"),
        ] = -1e9
    test = fitted.t_test(shift)
    columns = {
        "estimate": test.effect,
        "std_error": test.sd,
        "statistic": test.tvalue,
        "p_value": test.pvalue,
        "conf_low": test.conf_int()[:, 0],
        "conf_high": test.conf_int()[:, 1],
    }
    return pd.DataFrame(columns, [":".join(sorted(term.split(":"))) for term in terms]), fitted


@pytest.mark.parametrize(("seed", "masked"), [(seed, seed % 2 == 1) for seed in range(8)])
def test_a_fit_is_that_of_the_pooled_rows(bench, seed, masked):
    rows = cohort(seed, count=[150, 400, 2000][seed % 3], sites=4 if masked else 2 + seed)
    controllers = [
        {"type": "glm", "name": f"m{n}", "family": family, "formula": formula, **more}
        for n, (family, formula, more) in enumerate(MODELS)
    ]
    result = analyse(bench, rows, controllers, *EXACT, masked=masked)
    for number, (family, formula, more) in enumerate(MODELS):
        expected, fitted = oracle(rows, family, formula, **more)
        ours, fit = result.table(f"m{number}"), result.fit(f"m{number}")
        ours.index = [":".join(sorted(term.split(":"))) for term in ours.term]
        assert sorted(ours.index) == sorted(expected.index)
        np.testing.assert_allclose(
            ours.loc[expected.index, expected.columns], expected, rtol=1e-8, atol=1e-11, err_msg=formula
        )
        assert (
            fit["converged"]
            and fit["rows"] == fitted.nobs
            and fit["deviance"] == pytest.approx(fitted.deviance, rel=1e-10)
        )
        # As R does, Muster counts a linear model's variance among its parameters.
        assert fit["aic"] == pytest.approx(fitted.aic + 2 * (family == "gaussian"), rel=1e-10)
        assert {site: own["used"] + own["dropped"] for site, own in fit["sites"].items()} == dict(
            rows.site.value_counts()
        )


HEART = {
    "type": "glm",
    "family": "binomial",
    "formula": "disease ~ age + sex + cp + trestbps + thalach + exang + oldpeak",
}
HEART_TABLE = {
    "(Intercept)": (-1.683964086, 1.207352555),
    "age": (0.02803596573, 0.01124630868),
    "sex=M": (1.400129834, 0.2356922167),
    "cp=atypical": (-1.125297977, 0.4392660861),
    "cp=non-anginal": (-0.4914309606, 0.4055523357),
    "cp=asymptomatic": (1.057520334, 0.3919079107),
    "trestbps": (0.003935349181, 0.00530647214),
    "thalach": (-0.01611273494, 0.004088749274),
    "exang=yes": (0.9617594734, 0.217567882),
    "oldpeak": (0.5299532714, 0.1025779787),
}


def test_the_heart_exports_give_statsmodels_table_and_two_hospitals_need_masks_for_it(heart, steward, bench):
    steward.sites(export_sites(heart))
    for masked, flags in [(True, []), (False, EXACT)]:
        result = Analysed(bench.simulate(study_job([HEART], HEART_CATEGORIES, masked), *flags))
        table, fit = result.table("glm"), result.fit("glm")
        assert list(table.term) == list(HEART_TABLE)
        np.testing.assert_allclose(table[["estimate", "std_error"]], list(HEART_TABLE.values()), rtol=1e-8)
        np.testing.assert_allclose(
            table[["ratio", "ratio_low", "ratio_high"]], np.exp(table[["estimate", "conf_low", "conf_high"]])
        )
        assert fit["deviance"] == pytest.approx(719.7198583, abs=1e-7)
        assert {site: own["used"] for site, own in fit["sites"].items()} == {
            "cleveland": 303,
            "budapest": 293,
            "zurich": 117,
            "longbeach": 140,
        }
        assert fit["sites"]["budapest"]["dropped"] == (None if masked else 1)
    refused = bench.simulate(study_job([HEART], HEART_CATEGORIES))
    assert refused.state == "failed" and all(
        word in refused.reason for word in ["zurich", "longbeach", '"cp"', "secure_aggregation"]
    )


def logistic(formula, **more):
    return [{"type": "glm", "family": "binomial", "formula": formula, **more}]


def test_an_aliased_term_is_named_and_the_others_are_those_without_it(bench):
    rows = cohort(1).assign(months=lambda rows: rows.age * 12 + 0.1, same=0.1)
    result = analyse(bench, rows, logistic("sick ~ age + months + same + sex"), *EXACT)
    table = result.table("glm").set_index("term")
    assert result.fit("glm")["aliased"] == ["months", "same"] and table.loc[["months", "same"]].isna().all(axis=None)
    np.testing.assert_allclose(
        table.dropna().estimate.sort_index(),
        oracle(rows, "binomial", "sick ~ age + sex")[0].estimate.sort_index(),
        rtol=1e-8,
    )
    assert "months, same: it is aliased" in result.ended.warnings[0]


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_separation_gets_a_sentence_and_no_huge_number(bench, family):
    rows = cohort(2).dropna()
    rows.loc[rows.ward == "c", "sick"] = 0
    result = analyse(bench, rows, logistic("sick ~ age + ward", family=family), *EXACT)
    table, fit = result.table("glm").set_index("term"), result.fit("glm")
    assert (
        fit["separated"] == ["ward=c"]
        and not fit["converged"]
        and "no finite estimate for ward=c" in result.ended.warnings[0]
    )
    expected = oracle(rows[rows.ward != "c"], family, "sick ~ age + ward")[0]
    np.testing.assert_allclose(table.loc[expected.index, expected.columns], expected, rtol=1e-5)
    assert table.loc["ward=c"].isna().all()


def test_complete_separation_and_too_few_iterations_give_no_estimate_but_an_outlier_does(bench):
    rows = cohort(3).dropna()
    result = analyse(
        bench,
        rows,
        logistic("I(age > 60) ~ age + sex") + logistic("sick ~ age", name="short", max_iterations=2),
        *EXACT,
    )
    assert "separated" in result.notes("glm") and result.table("glm").estimate.isna().all()
    assert "did not converge in 2" in result.notes("short") and result.table("short").estimate.isna().all()
    rows.loc[rows.sick.idxmax(), "age"] = 1e6
    table = analyse(bench, rows, logistic("sick ~ age"), *EXACT).table("glm")
    np.testing.assert_allclose(
        table.estimate, oracle(rows[rows.age < 1e6], "binomial", "sick ~ age")[0].estimate, rtol=1e-8
    )


@pytest.mark.parametrize("masked", [False, True])
def test_a_category_that_one_site_or_all_lack_is_said(bench, masked):
    rows = cohort(4)
    rows = rows[(rows.site != "site-2") | (rows.ward != "c")]
    result = analyse(
        bench, rows, logistic("sick ~ ward"), *EXACT, masked=masked, categorical={"ward": ["x", "a", "b", "c"]}
    )
    assert list(result.table("glm").term) == ["(Intercept)", "ward=b", "ward=c"]
    for sentence in [
        "No row has ward=x",
        f"no row with ward=c at {'1 of the sites' if masked else 'site-2'}",
        f"no events at {'1 of the sites' if masked else 'site-0'}",
    ]:
        assert sentence in result.notes("glm")


def test_sites_that_allow_it_give_their_own_estimates_for_a_meta_analysis(bench):
    rows = cohort(5, 3000, sites=5)
    rows["level"] += rows.age * (rows.site == "site-1") / 10
    rows = rows[(rows.site != "site-2") | (rows.ward != "a")]
    policies = {"site-3": {"share_site_estimates": False}}
    result = analyse(
        bench, rows, [{"type": "glm", "formula": "level ~ age + ward", "by_site": True}], policies=policies
    )
    own = result.table("glm", "sites.csv").set_index(["term", "site"])
    allowed = ["site-0", "site-1", "site-2", "site-4"]
    expected = pd.DataFrame(
        [oracle(rows[rows.site == site], "gaussian", "level ~ age + ward")[0].loc["age"] for site in allowed]
    )
    np.testing.assert_allclose(
        own.loc["age"].loc[allowed, ["estimate", "std_error"]], expected[["estimate", "std_error"]], rtol=1e-8
    )
    # Without the reference, that site's other categories would mean something else.
    assert list(own.xs("site-2", level="site").estimate.dropna().index) == ["age"]
    assert "no estimates of site-3" in result.notes("glm") and "site-3" in result.fit("glm")["sites"]
    meta = combine_effects(expected.estimate.values, expected.std_error.values**2, method_re="dl")
    ours = result.table("glm", "meta_analysis.csv").set_index("term").loc["age"]
    np.testing.assert_allclose(
        ours[["estimate", "std_error", "tau2", "i2"]].astype(float),
        [meta.mean_effect_re, meta.sd_eff_w_re, meta.tau2, meta.i2],
        rtol=1e-7,
    )


def test_predict_gives_statsmodels_predictions(muster, bench, tmp_path):
    rows = cohort(6)
    controllers = [
        {"type": "glm", "name": family, "family": family, "formula": formula} for family, formula, _ in MODELS[::2]
    ]
    result = analyse(bench, rows, controllers, *EXACT)
    rows.drop(columns=["sick", "level", "visits"]).to_csv(tmp_path / "new.csv", index=False)
    for family, formula, _ in MODELS[::2]:
        expected = oracle(rows, family, formula)[1].fittedvalues.reindex(rows.index)
        predicted = pd.DataFrame(bench.predict(result.folder / family, tmp_path / "new.csv")).replace("", np.nan)
        np.testing.assert_allclose(
            predicted["p_1" if family == "binomial" else "value"].astype(float), expected, rtol=1e-6, atol=1e-6
        )
    ran = muster(
        "predict", result.ended.folder, "--input", tmp_path / "new.csv", "--out", tmp_path / "p.csv", check=False
    )
    assert "several models" in ran.stderr
    assert len(bench.predict(analyse(bench, rows, controllers[:1], *EXACT).ended.folder, tmp_path / "new.csv")) == len(
        rows
    )


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("sick ~ age + lgo(dose)", 'unknown function "lgo" at position 14; did you mean "log"?'),
        ("sick ~ âge + sexx", '"sexx" at position 14; did you mean "sex"?'),
        ("sick ~ age^2", "at position 8; to compute one, write I(age^2)"),
        ("sick ~ age / 10", '"/" between terms at position 12; to compute with it, write I(age / 10)'),
        (
            "sick ~ blood pressure",
            'unexpected "pressure" at position 14; join terms with +, and write a name that has spaces in backticks',
        ),
        ("sick ~ (age + sex", "no end at position 18"),
        ("sick = age", "write ~ after the outcome"),
        ("sick ~ log(sex)", '"sex" as a number at position 12'),
        ("sick ~ factor(grade)", "the job does not list them"),
        ("sick ~ I(sex == 'm')", 'no category of "sex", at position 17; did you mean "M"?'),
        ("ward ~ age", "say which is the event"),
        ("Surv(days, died) ~ age", "for the controllers cox and kaplan_meier"),
        ("sick ~ .", "list them"),
        ("sick ~ age + (1 | site)", "there are no random effects"),
        ("sick ~ " + "(" * 5000 + "age", "levels of brackets"),
        ("sick ~ " + "*".join("abcdefghijklmnop"), "more than 500 terms"),
    ],
    ids=lambda text: text[:20],
)
def test_job_check_finds_a_mistake_in_a_formula(muster, bench, formula, message):
    assert (
        message
        in muster("job", "check", bench.job_folder(study_job(logistic(formula), CATEGORIES)), check=False).stderr
    )


def test_a_count_with_fractions_needs_robust_errors(bench):
    model = {"type": "glm", "family": "poisson", "formula": "years ~ age"}
    assert "has fractions" in analyse(bench, cohort(1), [model]).ended.reason
    assert analyse(bench, cohort(1), [{**model, "robust": True}]).fit("glm")["converged"]


def test_two_analyses_cannot_share_a_folder(muster, bench):
    assert (
        'give one a "name"'
        in muster("job", "check", bench.job_folder(study_job(logistic("sick ~ age") * 2)), check=False).stderr
    )
