"""k-nearest neighbours."""

import numpy as np
from sklearn.neighbors import NearestNeighbors

from cxrfair.heads.classifiers.base import Classifier


class Neighbours(Classifier):
    """One search serves all findings. The stored head holds the training embeddings and labels."""

    def __init__(self, seed: int, threads: int, *, neighbours: int) -> None:
        super().__init__(seed, threads)
        self.neighbours = neighbours

    def fit(self, features: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> None:
        self.arrays = {"features": features, "labels": labels, "weights": weights}

    def scores(self, features: np.ndarray) -> np.ndarray:
        known = self.arrays["features"]
        search = NearestNeighbors(n_neighbors=min(self.neighbours, len(known)), algorithm="brute")
        nearest = search.fit(known).kneighbors(features, return_distance=False)
        votes = self.arrays["weights"][nearest, None]
        return (votes * self.arrays["labels"][nearest]).sum(1) / votes.sum(1)

    def parameters(self) -> int:
        return self.arrays["features"].size
