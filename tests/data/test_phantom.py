import numpy as np
import pytest
import statsmodels.api as sm
from sklearn.linear_model import RidgeCV
from sklearn.metrics import roc_auc_score

from cxrfair.config.phantom import PhantomSettings
from cxrfair.data.phantom import FINDINGS, SITES, draw_cohort
from cxrfair.data.phantom_drawing import draw_images

NO_BIAS = {"age": 0, "sex": 0, "race": 0}


def cohort(patients=20_000, **settings):
    return draw_cohort(PhantomSettings(patients=patients, **settings), np.random.default_rng(0))


def effects(rows):
    """t-statistics of age, sex and race on a finding's label and on its sign when present."""
    rows = rows.drop_duplicates("patient_id")
    traits = sm.add_constant(
        np.column_stack([rows["age"], rows["sex"] == "Female", rows["race"] == "Black"])
    )
    present = rows["Cardiomegaly_label"].to_numpy() == 1
    on_label = sm.Logit(present, traits).fit(disp=0).tvalues[1:]
    on_sign = (
        sm.OLS(rows["Cardiomegaly_sign"].to_numpy()[present], traits[present]).fit().tvalues[1:]
    )
    return dict(zip(NO_BIAS, np.maximum(abs(on_label), abs(on_sign)), strict=True))


def test_strength_zero_plants_nothing():
    assert max(effects(cohort(bias=NO_BIAS)).values()) < 3


@pytest.mark.parametrize("planted", NO_BIAS)
def test_each_bias_is_planted_by_its_own_setting(planted):
    found = effects(cohort(bias=NO_BIAS | {planted: 1}))
    assert found.pop(planted) > 5
    assert max(found.values()) < 3


def test_the_sites_differ():
    first, second = cohort(site="a"), cohort(site="b")
    assert second["age"].mean() - first["age"].mean() == pytest.approx(5, abs=0.5)
    assert not set(first["patient_id"]) & set(second["patient_id"])
    assert len(first) / first["patient_id"].nunique() == pytest.approx(2, abs=0.05)


def test_pictures_show_findings_age_and_sex():
    rows = cohort(patients=1500)
    pixels = (
        draw_images(rows, SITES["a"], 24, np.random.default_rng(0)).reshape(len(rows), -1) / 255
    )
    truth = np.column_stack(
        [*(rows[f"{name}_label"] for name in FINDINGS), rows["age"] >= 60, rows["sex"] == "Female"]
    )
    guess = RidgeCV().fit(pixels[:2000], truth[:2000]).predict(pixels[2000:])
    aucs = roc_auc_score(truth[2000:], guess, average=None)
    assert ((aucs[:4] > 0.72) & (aucs[:4] < 0.9)).all()
    assert (aucs[4:] > 0.85).all()
