import numpy as np
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score, roc_curve

from cxrfair.metrics.ranking import Curve, auc, average_precision, stratified_auc, youden_threshold


@pytest.fixture(params=range(12))
def tied(request):
    rng = np.random.default_rng(request.param)
    labels = np.r_[0, 1, rng.random(rng.integers(1, 300)) < 0.3]
    return labels, np.round(rng.normal(labels), request.param % 3)


def test_areas_match_scikit_learn(tied):
    assert auc(*tied) == pytest.approx(roc_auc_score(*tied))
    assert average_precision(*tied) == pytest.approx(average_precision_score(*tied))


def test_youden_threshold_attains_the_best_j(tied):
    labels, scores = tied
    fpr, tpr, _ = roc_curve(labels, scores)
    flagged = scores >= youden_threshold(labels, scores)
    attained = flagged[labels == 1].mean() - flagged[labels == 0].mean()
    assert attained == pytest.approx((tpr - fpr).max())


def test_stratified_auc_counts_pairs_within_a_decade(tied):
    labels, scores = tied
    age = np.r_[30, 39, np.random.default_rng(0).integers(18, 60, len(labels) - 2)]
    pairs = (labels[:, None] > labels) & (age[:, None] // 10 == age // 10)
    wins = (np.sign(scores[:, None] - scores) + 1) / 2
    decades = [Curve.of(labels[age // 10 == at], scores[age // 10 == at]) for at in range(1, 6)]
    assert stratified_auc(decades) == pytest.approx(wins[pairs].mean())


@pytest.mark.parametrize("labels", [[], [0, 0], [1, 1]])
def test_one_class_gives_nan(labels):
    scores = [0.2, 0.7][: len(labels)]
    figures = [f(labels, scores) for f in (auc, average_precision, youden_threshold)]
    assert np.isnan([*figures, stratified_auc([Curve.of(labels, scores)])]).all()


def test_a_nan_score_is_refused():
    with pytest.raises(ValueError, match="NaN"):
        auc([0, 1], [0.1, np.nan])
