"""The audit's figures, against independent answers."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from fairlearn.metrics import MetricFrame, false_positive_rate, true_positive_rate
from scipy.special import logit
from scipy.stats import norm
from sklearn.metrics import (
    average_precision_score,
    brier_score_loss,
    precision_score,
    roc_auc_score,
)
from statsmodels.stats.multitest import fdrcorrection
from statsmodels.stats.proportion import proportion_confint

import cxrfair
from benchmarks import real_predictions
from benchmarks.cohorts import THRESHOLD, simulate
from cxrfair.evaluation.audit import run_audit
from cxrfair.evaluation.audit_settings import AuditSettings


def test_matches_the_reference(shared, quick_audit):
    expected = json.loads((shared / "reference/predictions.json").read_text())
    found = quick_audit(shared / "reference/predictions.csv", threshold=expected.pop("threshold"))
    for key, value in expected.items():
        attribute, metric = key.split("/")
        assert found.value[attribute, "all", metric] == pytest.approx(value, abs=1e-7), key


@pytest.mark.parametrize("seed", range(4))
def test_matches_fairlearn_and_scikit_learn(seed, quick_audit):
    rows = simulate(np.random.default_rng(seed), 1200, shift=0.3).round({"score": 1 + seed % 2})
    found = quick_audit(rows, threshold=0.6, intersections=True).value
    of_scores = {"auc": roc_auc_score, "auprc": average_precision_score}
    of_decisions = {"tpr": true_positive_rate, "fpr": false_positive_rate, "ppv": precision_score}
    groupings = {"race": rows.race, "sex × race": rows.sex.str.cat(rows.race, " × ")}
    for metrics, output in [(of_scores, rows.score), (of_decisions, rows.score >= 0.6)]:
        for attribute, groups in groupings.items():
            theirs = MetricFrame(
                metrics=metrics, y_true=rows.label, y_pred=output, sensitive_features=groups
            )
            for (group, metric), value in theirs.by_group.stack().items():
                assert found[attribute, group, metric] == pytest.approx(value)
            for metric in metrics if attribute == "race" else set(metrics) & {"auprc"}:
                gap = found[attribute, "all", f"{metric}_gap"]
                assert gap == pytest.approx(theirs.difference()[metric])


def test_figures_with_a_closed_form(cohort, quick_audit):
    found = quick_audit(cohort).value
    women, positives = cohort[cohort.sex == "Female"], cohort[cohort.label == 1]
    missed = (women.label == 1) & (women.score < THRESHOLD)
    decades = [each for _, each in cohort.groupby(cohort.age // 10) if each.label.nunique() == 2]
    expected = {
        ("sex", "Female", "missed_per_1000"): 1000 * missed.mean(),
        ("sex", "Female", "calibration"): women.score.mean() - women.label.mean(),
        ("sex", "Female", "positive_patients"): women[women.label == 1].patient_id.nunique(),
        ("sex", "Female - Male", "shift_pos_diff"): -0.5
        + roc_auc_score(positives.sex == "Female", positives.score),
        ("age band", "50 to 59", "tpr"): positives.query("50 <= age < 60")
        .score.ge(THRESHOLD)
        .mean(),
        ("age", "all", "age_adjusted_auc"): np.average(
            [roc_auc_score(each.label, each.score) for each in decades],
            weights=[each.label.sum() * (1 - each.label).sum() for each in decades],
        ),
    }
    assert {key: found[key] for key in expected} == pytest.approx(expected, abs=1e-6)


def test_slope_intervals_match_cluster_robust_errors(cohort, quick_audit):
    cohort["age"] += np.random.default_rng(0).random(len(cohort))
    slope = quick_audit(cohort, draws=600).loc["age", "all", "s_neg"]
    rows = cohort[cohort.label == 0]
    fit = sm.Logit(rows.score >= THRESHOLD, sm.add_constant(rows.age)).fit(
        disp=0, cov_type="cluster", cov_kwds={"groups": rows.patient_id}
    )
    assert slope.value == pytest.approx(fit.params.age)
    assert slope.ci_high - slope.value == pytest.approx(1.96 * fit.bse.age, rel=0.01)


def test_calibration_matches_scikit_learn_and_statsmodels(cohort, quick_audit):
    cohort["score"] = cohort.score.clip(0.01, 0.99)
    found, men = quick_audit(cohort).loc["sex", "Male"], cohort[cohort.sex == "Male"]
    fit = sm.Logit(men.label, sm.add_constant(logit(men.score))).fit(
        disp=0, cov_type="cluster", cov_kwds={"groups": men.patient_id}
    )
    slope = found.loc["calibration_slope"]
    assert found.value["brier"] == pytest.approx(brier_score_loss(men.label, men.score))
    assert slope.value == pytest.approx(fit.params.score)
    assert slope.ci_high - slope.value == pytest.approx(1.96 * fit.bse.score, rel=0.03)


@pytest.mark.parametrize("model", ["a", "b"])
def test_real_gaps_match_patient_clustered_regressions(shared, model):
    folder = shared / "data/nih-predictions"
    loaded = real_predictions.load(folder / "labels.csv.gz", folder / f"model-{model}.csv.gz")
    found = real_predictions.against_statsmodels(*loaded)
    assert found.value.tolist() == pytest.approx(found.their_value.tolist())
    ours, theirs = (norm.isf(found[name] / 2) for name in ("p_value", "their_p_value"))
    assert ours == pytest.approx(theirs, rel=0.3, abs=0.02)


def test_copies_of_an_image_add_no_evidence(cohort, quick_audit):
    single = cohort.drop_duplicates("patient_id")
    tpr = quick_audit(pd.concat([single] * 5), draws=600).loc["all", "all", "tpr"]
    caught = single.score[single.label == 1] >= THRESHOLD
    wilson = proportion_confint(caught.sum(), len(caught), method="wilson")
    assert (tpr.ci_low, tpr.ci_high) == pytest.approx(wilson, abs=0.002)


def test_a_perfect_rate_keeps_an_interval(cohort, quick_audit):
    single = cohort.drop_duplicates("patient_id")
    found = quick_audit(single, threshold=0)
    rule_of_three = 3 / single.label.sum()
    wilson, _ = proportion_confint(single.label.sum(), single.label.sum(), method="wilson")
    assert found.ci_low["all", "all", "tpr"] == pytest.approx(wilson, abs=0.001)
    assert found.ci_high["sex", "all", "tpr_gap"] > rule_of_three
    assert np.isnan(found.value["age", "all", "delta_sep10"])
    assert "all decisions are alike" in found.note["age", "all", "delta_sep10"]


def test_adjusting_is_direct_standardisation(quick_audit):
    rows = simulate(np.random.default_rng(0), 4000, view_effect=1.0)
    found = quick_audit(rows, adjust_for="view", draws=200)
    negatives = rows[rows.label == 0].assign(flagged=(rows.score >= THRESHOLD) * 1)
    by_view = negatives[negatives.race == "Black"].groupby("view").flagged.mean()
    standardised = (by_view * negatives.view.value_counts(normalize=True)).sum()
    slope = smf.logit("flagged ~ age + view", negatives).fit(disp=0).params.age
    assert found.value["race adjusted for view", "Black", "fpr"] == pytest.approx(standardised)
    assert found.value["age adjusted for view", "all", "s_neg"] == pytest.approx(slope)
    assert found.note["race", "all", "fpr_gap"].startswith("disparity")
    assert not found.note["race adjusted for view", "all", "fpr_gap"].startswith("disparity")


def test_p_values_are_adjusted_together(cohort):
    settings = AuditSettings(draws=50, attributes=["view", "age"], intersections=False)
    banded = cohort.assign(age=np.where(cohort.age < 60, "18-59", "60+"))
    tested = run_audit(banded, settings).table.dropna(subset="p_adjusted")
    assert tested.attribute.nunique() == 4
    within = tested.groupby("attribute").p_value.transform(lambda p: fdrcorrection(p)[1])
    expected = np.maximum(fdrcorrection(tested.p_value)[1], (2 * within).clip(upper=1))
    assert tested.p_adjusted.tolist() == pytest.approx(expected.tolist())


def test_row_order_changes_nothing(cohort, quick_audit):
    shuffled = cohort.sample(frac=1, random_state=0)
    pd.testing.assert_frame_equal(quick_audit(shuffled), quick_audit(cohort), atol=1e-3)


def test_every_empty_figure_has_a_reason(cohort):
    cohort["site"] = np.select([cohort.index < 3, cohort.label == 1], ["tiny", "ill"], "well")
    for rows in (cohort, cohort.head(2), cohort[cohort.label == 1], cohort.assign(age=50)):
        table = cxrfair.audit(rows, threshold=0.9, draws=20, attributes=["site"], adjust_for="view")
        empty = table[table.value.isna()]
        assert len(empty) and (empty.note != "").all()
        bounded = table.dropna(subset="ci_low")
        assert bounded.value.between(bounded.ci_low - 1e-9, bounded.ci_high + 1e-9).all()
