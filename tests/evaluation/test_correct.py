import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import expit
from sklearn.metrics import balanced_accuracy_score
from typer.testing import CliRunner

import cxrfair
from cxrfair.cli import app
from cxrfair.core.errors import UserError
from cxrfair.evaluation.correction.correct import CorrectSettings, run_correction
from cxrfair.evaluation.table import ALL, ALL_FINDINGS, select
from cxrfair.reporting.html.correction_report import correction_page
from tests.browser import PHONE


def predictions(patients=1200, findings=("Edema",), seed=0):
    """Two images a patient. Men and AP views score higher."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"patient_id": [f"mrn{n}" for n in range(patients)]})
    table = table.assign(age=rng.integers(20, 90, patients), sex=rng.choice(["F", "M"], patients))
    table = table.loc[table.index.repeat(2)].reset_index(drop=True)
    table["view"] = rng.choice(["AP", "PA"], len(table))
    bias = 0.8 * (table["sex"] == "M") + 0.8 * (table["view"] == "AP")
    for finding in findings:
        labels = (rng.random(len(table)) < 0.3).astype(int)
        table[f"{finding}_label"] = labels
        table[f"{finding}_score"] = expit(2 * labels + bias + rng.normal(size=len(table)) - 2)
    return table


def corrected(table, by=("sex",), **options):
    return run_correction(table, CorrectSettings.checked(by=list(by), **options))


def figure(result, model, metric, attribute=ALL, group=ALL, finding="Edema"):
    keys = {"model": model, "metric": metric, "attribute": attribute, "group": group}
    (row,) = select(result.table, finding=finding, other_group="", **keys).itertuples()
    return row


def command(*words):
    return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False).output


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("correct")
    predictions(findings=["Edema", "Mass"]).to_csv(folder / "old.csv", index=False)
    command("correct", folder / "old.csv", "--by", "age", "Sex", "view", "--out", folder / "fix")
    return folder


def test_a_correction_closes_the_gaps_that_an_audit_finds_in_new_patients(folder):
    predictions(3000, ["Edema", "Mass"], seed=1).to_csv(folder / "new.csv", index=False)
    command("apply", folder / "fix/correction.json", folder / "new.csv", "--out", folder / "d.csv")
    for name, is_fair in [("new.csv", False), ("d.csv", True)]:
        metrics = cxrfair.audit(folder / name, attributes=["view"], intersections=False, draws=20)
        gaps = select(metrics, metric="fpr_gap", attribute=["sex", "view"])["value"]
        assert list(gaps < 0.07) == [is_fair] * 4


def test_the_mean_is_that_of_the_findings(folder):
    rows = pd.read_csv(folder / "fix/metrics.csv")
    for model, metric in [("after", "fpr_gap"), ("after - before", "tpr")]:
        values = select(rows, model=model, metric=metric, attribute="sex", group=[ALL, "Male"])
        values = values.set_index("finding")["value"]
        assert values[ALL_FINDINGS] == pytest.approx(values[["Edema", "Mass"]].mean())


def test_the_report_answers_on_its_first_screen_and_prints_on_two_pages(folder, browser):
    page = browser.open(folder / "fix/report.html")
    for words in ("gap in false alarms goes", "The cost", "What remains", "may be unlawful"):
        assert words in page.text("#answer")
    assert page.is_on_first_screen(".bars")
    assert page.pages() <= 2
    page.open_detail("Mass")
    assert "Age 20 to 29" in page.text()
    assert not browser.open(folder / "fix/report.html", PHONE).scrolls_sideways()


def test_changes_agree_with_scikit_learn_and_a_regression_clustered_by_patient():
    table = predictions().assign(split=np.repeat(["validation", "test"], 1200))
    result = corrected(table, threshold=0.5)
    test, moving = table[1200:], result.correction.findings["Edema"].threshold
    before = (test["Edema_score"] >= 0.5).to_numpy(float)
    after = moving.decisions(test["Edema_score"].to_numpy(), result.judged.images)
    accuracy = figure(result, "after - before", "balanced_accuracy")
    assert [accuracy.reference_value, accuracy.method_value] == pytest.approx(
        [balanced_accuracy_score(test["Edema_label"], each) for each in (before, after)]
    )
    men = ((test["sex"] == "M") & (test["Edema_label"] == 0)).to_numpy()
    fit = sm.OLS((after - before)[men], np.ones(men.sum())).fit(
        cov_type="cluster", cov_kwds={"groups": pd.factorize(test["patient_id"][men])[0]}
    )
    change = figure(result, "after - before", "fpr", "sex", "Male")
    assert [change.ci_low, change.ci_high] == pytest.approx(fit.conf_int()[0], abs=0.001)

    table.loc[1200:, "Edema_label"] = 1 - test["Edema_label"]
    assert corrected(table, threshold=0.5).correction == result.correction


def test_no_patient_is_judged_by_a_threshold_that_they_helped_to_fit():
    table = predictions(300)
    table["fold"] = corrected(table).judged.folds
    table["Edema_score"] = expit(2 * table["Edema_label"] + 4 * (table["fold"] == 0) - 3)
    table["Edema_score"] += np.linspace(0, 0.01, len(table))
    result = corrected(table, by=["fold"])
    assert result.correction.findings["Edema"].threshold.groups["fold"]["0"] > 2
    assert figure(result, "after", "fpr", "fold", "0").value == 1


@pytest.mark.parametrize("how", ["threshold", "decisions", "sensitivity"])
def test_the_sensitivity_in_use_or_asked_for_is_kept(how):
    table = predictions(600)
    flagged = (table["Edema_score"] >= 0.3).astype(int)
    wanted = flagged[table["Edema_label"] == 1].mean()
    options = {"threshold": {"threshold": 0.3}, "sensitivity": {"sensitivity": wanted}}.get(how, {})
    result = corrected(table.assign(Edema_decision=flagged) if not options else table, **options)
    moving = result.correction.findings["Edema"].threshold
    after = moving.decisions(table["Edema_score"].to_numpy(), result.judged.images)
    assert after[table["Edema_label"] == 1].mean() == pytest.approx(wanted)


@pytest.mark.parametrize("options", [{}, {"sensitivity": 0.9}])
def test_no_finding_is_corrected_and_judged_as_its_opposite(options):
    table = predictions(600)
    table["No Finding_label"] = 1 - table["Edema_label"]
    table["No Finding_score"] = 1 - table["Edema_score"]
    result = corrected(table, **options)
    ill, normal = (each.threshold.groups["sex"] for each in result.correction.findings.values())
    assert normal["Male"] == pytest.approx(-ill["Male"], abs=0.01)
    rates = [figure(result, "after", "fpr", finding=name).value for name in ("Edema", "No Finding")]
    assert rates[0] == pytest.approx(rates[1], abs=0.02)


def test_a_correction_of_a_fair_model_is_warned_against():
    table = predictions(300)
    assert not correction_page(corrected(table)).warnings
    table["site"] = np.tile(["A", "A", "B", "B"], 150)
    assert "only follow chance" in correction_page(corrected(table, by=["site"])).warnings[0]


def test_neither_file_to_pass_on_gives_a_small_group_or_a_patient_away():
    table = predictions(400, ["Edema", "Mass"]).assign(race="White", site="<b>North</b>")
    table.loc[:15, "race"], table.loc[:1, "age"] = "Samoan", 104
    result = corrected(table, by=["race", "age", "site"])
    html, stored = correction_page(result).html(), result.correction.model_dump_json()
    for text in (html, stored):
        assert not re.search(r"Samoan|Pacific|mrn\d|100 to 109|104\.0\b", text)
    assert "<b>North" not in html
    # Everyone's rates less the White patients' would be the others'.
    assert set(re.findall(r"<td>White</td>\s*<td>(.*?)</td>", html)) == {"&#8211;"}
    assert "No threshold moves with race" in html


def test_findings_that_cannot_be_corrected_are_named_with_the_reason():
    table = predictions(300, ["Edema", "Rare", "Flag"])
    table.loc[20:, "Rare_label"], table["Flag_score"] = 0, table["Flag_score"].round()
    result = corrected(table)
    assert list(result.correction.findings) == ["Edema"]
    unjudged = " ".join(correction_page(result).unjudged)
    assert re.search(r"under 11 patients.*Rare.*only yes or no: Flag", unjudged)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": ["veiw"]}, "Did you mean 'view'"),
        ({"by": ["age"]}, "Cannot correct by 'age'"),
        ({"threshold": 2}, "finds no case"),
        ({"equalise": "miss"}, "Did you mean 'misses'"),
        ({"strength": 0}, "strength"),
    ],
)
def test_what_cannot_work_is_refused(options, message):
    with pytest.raises(UserError, match=message):
        corrected(predictions(100).drop(columns="age"), **options)


def test_an_audit_is_not_overwritten(folder, tmp_path):
    (tmp_path / "report.html").write_text("An audit.")
    with pytest.raises(UserError, match="holds another report"):
        command("correct", folder / "old.csv", "--by", "sex", "--out", tmp_path)


@pytest.mark.parametrize("mark", ["correction.json", "receipts"])
def test_an_audit_does_not_overwrite_a_corrections_or_a_studys_report(mark, folder, tmp_path):
    (tmp_path / mark).touch()
    with pytest.raises(UserError, match="holds another report"):
        command("audit", folder / "old.csv", "--out", tmp_path)


def test_only_the_words_after_by_are_corrected_by(folder, tmp_path):
    stray = ["--by", "age", "--attribute", "view", "sex", "--out", str(tmp_path)]
    result = CliRunner().invoke(app, ["correct", str(folder / "old.csv"), *stray])
    assert result.exit_code == 2
    assert "sex" in result.output
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("lost", ["F", "FM"])
def test_a_join_that_loses_mostly_one_group_is_warned_of(lost):
    table = predictions().rename_axis("image_id").reset_index()
    scores = table.loc[~table["sex"].isin([*lost]) | (table.index % 4 < 2)]
    settings = CorrectSettings.checked(by=["sex"])
    labels = table.drop(columns="Edema_score")
    page = correction_page(run_correction(scores[["image_id", "Edema_score"]], settings, [labels]))
    assert any(each.startswith("By sex, one group's") for each in page.warnings) == (lost == "F")


def test_the_answer_gives_its_units_the_largest_loss_and_who_was_not_judged():
    table = predictions(findings=["Edema", "Mass"]).assign(race="White")
    table.loc[:7, "race"], table.loc[8:47, "sex"] = "Samoan", None
    # Only men have Edema, so a higher threshold for men costs sensitivity.
    table = table[(table["sex"] == "M") | (table["Edema_label"] == 0)]
    result = corrected(table)
    page, change = correction_page(result), figure(result, "after - before", "tpr")
    before, after = 100 * change.reference_value, 100 * change.method_value
    assert (
        f"Sensitivity falls most for Edema, from {before:.1f}% to {after:.1f}%" in page.headline[1]
    )
    assert re.search(r"False alarms rise .* per 1,000 images without the finding", page.headline[1])
    assert "By race, some group has under 11 patients." in page.unjudged
    assert any(each.startswith("Some images have no sex") for each in page.unjudged)
