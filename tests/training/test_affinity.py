import json

import numpy as np
import pytest

from cxrfair import trend_affinity


def test_matches_the_reference(shared):
    given = json.loads((shared / "reference/trend_affinity.json").read_text())
    found = trend_affinity(given["difficulty"], given["labels"], given["z"])
    assert found == pytest.approx(given["weights"], abs=1e-3)


def test_closed_form_when_residuals_are_symmetric():
    z = np.repeat([0.0, 0.5, 1.0], 6)
    residual = np.tile([-0.08, -0.02, -0.01, 0.01, 0.02, 0.08], 3)
    found = trend_affinity(0.3 + 0.4 * z + residual, np.ones(18), z)
    assert found == pytest.approx(np.tile([0.25, 1, 1, 1, 1, 0.25], 3))


@pytest.mark.parametrize("seed", range(5))
def test_weights_follow_the_image_and_not_its_place(seed):
    rng = np.random.default_rng(seed)
    difficulty, labels, z = rng.random(200), rng.integers(0, 2, 200), rng.random(200)
    weights, order = trend_affinity(difficulty, labels, z), rng.permutation(200)
    assert ((weights > 0) & (weights <= 1)).all()
    assert trend_affinity(difficulty[order], labels[order], z[order]) == pytest.approx(
        weights[order]
    )


@pytest.mark.parametrize(
    ("difficulty", "z"),
    [
        ([0.4], [0.5]),
        ([0.2, 0.2, 0.2], [0, 0.5, 1]),
        ([0.1, 0.2, 0.3], [0, 0.5, 1]),
        ([0.1, 0.1, 0.1, 0.9], [0.5] * 4),
    ],
    ids=["one image", "constant", "on a line", "equal ages, mostly alike"],
)
def test_no_spread_gives_weights_of_one(difficulty, z):
    assert trend_affinity(difficulty, np.zeros(len(z)), z).tolist() == [1] * len(z)


def test_refuses_missing_values():
    with pytest.raises(ValueError, match="finite"):
        trend_affinity([0.1, np.nan], [0, 1], [0.1, 0.2])
