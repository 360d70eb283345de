"""Each stored classifier against the library that fitted it."""

import numpy as np
import pytest
from imblearn.ensemble import BalancedRandomForestClassifier
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

from cxrfair import plugins
from cxrfair.config.heads import CLASSIFIERS, resolve_head
from cxrfair.heads.reduction import fit_reduction

RNG = np.random.default_rng(0)
FEATURES, NEW = RNG.normal(size=(2, 600, 6)).astype(np.float32)
LABELS = (FEATURES[:, :2] + RNG.normal(size=(600, 2)) > 0.5).astype(np.float32)
FOREST = {"n_estimators": 100, "min_samples_leaf": 10, "random_state": 3}
LIBRARIES = {
    "xgboost": XGBClassifier(
        learning_rate=0.05,
        n_estimators=150,
        max_depth=10,
        min_child_weight=5,
        gamma=0.1,
        colsample_bytree=0.8,
        reg_alpha=10,
        reg_lambda=0,
        max_bin=64,
        random_state=3,
        n_jobs=1,
    ),
    "logistic": LogisticRegression(C=2 / FEATURES.var(0).sum().item()),
    "decision_tree": DecisionTreeClassifier(min_samples_leaf=50, random_state=3),
    "random_forest": RandomForestClassifier(**FOREST),
    "balanced_forest": BalancedRandomForestClassifier(**FOREST),
    "neural_network": MLPClassifier(early_stopping=True, random_state=3),
    "knn": KNeighborsClassifier(50),
}


def fitted(name, labels=LABELS, weights=None):
    classifier = plugins.create(resolve_head(name, {})[0].candidates[0], 3, 1)
    classifier.fit(FEATURES, labels, np.ones(600) if weights is None else weights)
    return classifier


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_scores_equal_the_librarys(name):
    weights = {} if name == "knn" else {"sample_weight": np.ones(600)}
    expected = [
        LIBRARIES[name].fit(FEATURES, y, **weights).predict_proba(NEW)[:, 1] for y in LABELS.T
    ]
    np.testing.assert_allclose(fitted(name).scores(NEW), np.transpose(expected), atol=1e-4)


@pytest.mark.parametrize("name", ["xgboost", "logistic", "decision_tree", "knn"])
def test_weights_count(name):
    stressed = fitted(name, weights=1.0 + 4 * LABELS[:, 0]).scores(NEW)
    assert stressed[:, 0].mean() > fitted(name).scores(NEW)[:, 0].mean() + 0.15


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_a_finding_with_one_class_scores_that_class(name):
    assert (fitted(name, np.zeros((600, 1), np.float32)).scores(NEW) == 0).all()


def test_a_trees_parameters_are_its_nodes():
    tree = LIBRARIES["decision_tree"]
    assert fitted("decision_tree").parameters() == sum(
        tree.fit(FEATURES, y).tree_.node_count for y in LABELS.T
    )


@pytest.mark.parametrize("seed", range(3))
def test_the_reduction_is_scikit_learns(seed):
    rng = np.random.default_rng(seed)
    embeddings = (
        rng.normal(size=(9000, 8)) @ rng.normal(size=(8, 30)) + rng.normal(5, 0.5, (9000, 30))
    ).astype(np.float32)
    embeddings[:, 4] = 0.1  # A unit that never fires.
    expected = make_pipeline(StandardScaler(), PCA(0.95)).fit_transform(embeddings.astype(float))
    np.testing.assert_allclose(fit_reduction(embeddings, 0.95)(embeddings), expected, atol=1e-3)
