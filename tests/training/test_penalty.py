import json

import numpy as np
import pytest
import statsmodels.api as sm
import torch

from cxrfair import slope_penalty
from cxrfair.training.penalty import batch_slopes


def random_batch(seed, n=40):
    rng = np.random.default_rng(seed)
    arrays = rng.normal(0, 2, n), rng.integers(0, 2, n), rng.random(n), rng.uniform(0.1, 1, n)
    return [torch.tensor(each, dtype=torch.float64) for each in arrays]


def test_matches_the_reference(shared):
    given = json.loads((shared / "reference/slope_penalty.json").read_text())
    logits, labels, z, weights = (
        torch.tensor(given[k]) for k in ("logits", "labels", "z", "weights")
    )
    penalty = slope_penalty(logits.requires_grad_(), labels, z, weights)
    penalty.backward()
    assert penalty.item() == pytest.approx(given["penalty"], abs=1e-5)
    assert logits.grad.tolist() == pytest.approx(given["gradient"], abs=1e-5)
    assert slope_penalty(logits, labels, z).item() == pytest.approx(
        given["without_affinity"], abs=1e-5
    )
    uncovered = slope_penalty(logits, labels, z, weights, coverage=False)
    assert uncovered.item() == pytest.approx(given["without_coverage"], abs=1e-5)


@pytest.mark.parametrize("seed", range(10))
def test_matches_weighted_least_squares(seed):
    logits, labels, z, weights = random_batch(seed)
    difficulty, expected = (logits.sigmoid() - labels).abs().numpy(), 0
    for label in (0, 1):
        rows = (labels == label).numpy()
        ages = z.numpy()[rows]
        fit = sm.WLS(difficulty[rows], sm.add_constant(ages), weights.numpy()[rows]).fit()
        expected += ages.var() / 0.25 * fit.params[1] ** 2
    assert slope_penalty(logits, labels, z, weights).item() == pytest.approx(expected)


def test_gradient_matches_finite_differences():
    logits, *rest = random_batch(0, n=12)
    assert torch.autograd.gradcheck(lambda x: slope_penalty(x, *rest), logits.requires_grad_())


def test_a_batch_of_one_class_counts_only_that_class():
    logits, labels, z, _ = random_batch(1)
    parts = [
        slope_penalty(logits[rows], labels[rows], z[rows]) for rows in (labels == 0, labels == 1)
    ]
    assert min(parts) > 0
    assert sum(parts).item() == pytest.approx(slope_penalty(logits, labels, z).item())


@pytest.mark.parametrize("coverage", [True, False])
@pytest.mark.parametrize(
    ("labels", "z", "weights"),
    [
        ([1], [0.3], [1]),
        ([0, 1], [0.2, 0.9], [1, 1]),
        ([0, 0, 0, 1, 1, 1], [0.1, 0.1, 0.1, 0.7, 0.7, 0.7], [0.3, 0.7, 0.9, 0.1, 0.3, 0.7]),
        ([1, 1, 1], [0.1, 0.5, 0.9], [0, 0, 0]),
        ([], [], []),
    ],
    ids=["one image", "one per label", "equal ages", "no weight", "empty"],
)
def test_a_label_without_a_slope_adds_nothing(labels, z, weights, coverage):
    logits = torch.linspace(-2, 3, len(labels), requires_grad=True)
    penalty = slope_penalty(logits, *map(torch.tensor, (labels, z, weights)), coverage=coverage)
    penalty.backward()
    assert penalty == 0
    assert (logits.grad == 0).all()


def test_stays_in_float32_under_autocast():
    logits, labels, z, weights = (each.float() for each in random_batch(2))
    with torch.autocast("cpu", torch.bfloat16):
        penalty = slope_penalty(logits.bfloat16(), labels, z, weights)
    assert penalty.dtype == torch.float32
    assert penalty == slope_penalty(logits.bfloat16().float(), labels, z, weights)


def test_columns_do_not_broadcast_against_vectors():
    logits, labels, z, weights = random_batch(3)
    expected = slope_penalty(logits, labels, z, weights)
    assert slope_penalty(logits[:, None], labels.bool(), z, weights.numpy()) == expected
    with pytest.raises(ValueError, match="40 logits"):
        slope_penalty(logits, labels[:5], z)
    with pytest.raises(ValueError, match="one logit per label"):
        slope_penalty(torch.stack([-logits, logits], 1), labels, z)


def test_several_findings_give_the_mean_of_their_penalties():
    (first, labels, z, _), (second, others, _, _) = random_batch(4), random_batch(5)
    both = slope_penalty(torch.stack([first, second], 1), torch.stack([labels, others], 1), z)
    apart = slope_penalty(first, labels, z) + slope_penalty(second, others, z)
    assert both.item() == pytest.approx(apart.item() / 2)


def test_the_variance_floor_tames_nearly_equal_ages():
    batch = torch.tensor([-3.0, 3.0]), torch.zeros(2), torch.tensor([0.5, 0.51])
    covariance = 0.005 * (torch.sigmoid(batch[0]).diff().item() / 2)
    assert batch_slopes(*batch).slope[0].item() == pytest.approx(covariance / 0.005**2, rel=1e-3)
    floored = batch_slopes(*batch, variance_floor=0.01)
    assert floored.slope[0].item() == pytest.approx(covariance / 0.01, rel=1e-3)
