"""scikit-learn's trees and forests, kept as arrays of nodes that outlive its versions."""

from typing import Any

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier

from cxrfair.heads.classifiers.base import Classifier
from cxrfair.model_folder import Arrays


class DecisionTree(Classifier):
    def __init__(self, seed: int, threads: int, **options: int) -> None:
        super().__init__(seed, threads)
        self.options = {**options, "random_state": seed}

    def estimator(self) -> Any:
        return DecisionTreeClassifier(**self.options)

    def fit_finding(self, features: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> Arrays:
        model = self.estimator().fit(features, labels, sample_weight=weights)
        trees = [each.tree_ for each in getattr(model, "estimators_", [model])]
        return {
            "sizes": np.array([tree.node_count for tree in trees]),
            "children": np.concatenate(
                [np.column_stack([tree.children_left, tree.children_right]) for tree in trees]
            ).astype(np.int32),
            "feature": np.concatenate([tree.feature for tree in trees]).astype(np.int32),
            "threshold": np.concatenate([tree.threshold for tree in trees]),
            "value": np.concatenate([tree.value[:, 0, -1] for tree in trees]).astype(np.float32),
        }

    def score_finding(self, learnt: Arrays, features: np.ndarray) -> np.ndarray:
        total = np.zeros(len(features))
        for root in learnt["sizes"].cumsum() - learnt["sizes"]:
            rows, nodes = np.arange(len(features)), np.full(len(features), root)
            while rows.size:
                at_leaf = learnt["children"][nodes, 0] < 0
                total[rows[at_leaf]] += learnt["value"][nodes[at_leaf]]
                rows, nodes = rows[~at_leaf], nodes[~at_leaf]
                goes_right = features[rows, learnt["feature"][nodes]] > learnt["threshold"][nodes]
                nodes = root + learnt["children"][nodes, goes_right.astype(int)]
        return total / len(learnt["sizes"])

    def count_parameters(self, learnt: Arrays) -> int:
        return int(learnt["sizes"].sum())


class RandomForest(DecisionTree):
    def estimator(self) -> Any:
        return RandomForestClassifier(**self.options, n_jobs=self.threads)


class BalancedForest(DecisionTree):
    """Each tree sees as many negatives as positives."""

    def estimator(self) -> Any:
        from imblearn.ensemble import BalancedRandomForestClassifier

        return BalancedRandomForestClassifier(**self.options, n_jobs=self.threads)
