"""The stages after embedding, at a tenth of MIMIC's size and at all of it.

OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 python -m benchmarks.table_stages [STAGE]...

Made-up features: 140,000 training and 60,000 test images, 1,024 dimensions, 305 after PCA.
Heads and last layers are fitted for one finding; four take four times as long.
"""

import sys
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks.active_learning import DIMENSIONS, principal_components
from benchmarks.common import training_job
from cxrfair.config.heads import CLASSIFIERS, resolve_head
from cxrfair.config.training import TrainingSettings
from cxrfair.core import plugins
from cxrfair.core.attributes import SEX
from cxrfair.heads.classifiers.base import Classifier
from cxrfair.heads.detection import compare_attributions, probe_attributes, project
from cxrfair.heads.reduction import fit_reduction
from cxrfair.training.frozen import FrozenNetwork

WIDTH = 1024


def stages(share: float) -> dict[str, Callable[[], object]]:
    training, test = (
        replace(principal_components(int(share * rows), seed, WIDTH), findings=["d"])
        for seed, rows in enumerate([140_000, 60_000], 1)
    )
    small, held_out = (
        each.with_inputs(each.inputs[:, :DIMENSIONS].copy()) for each in (training, test)
    )
    pca = fit_reduction(training.inputs[:5000], 0.3)

    def classifier(name: str) -> Classifier:
        return plugins.create(resolve_head(name, {})[0].candidates[0], 0, 1)

    def fit_and_score(head: Classifier) -> np.ndarray:
        head.fit(small.inputs, small.labels, np.ones(len(small)))
        return head.scores(held_out.inputs)

    def last_layer(name: str) -> None:
        """As a study of sex fits it on a frozen backbone."""
        fitted = replace(training, attributes=(SEX,))
        validation = replace(test, attributes=(SEX,)).subset(np.arange(len(fitted) // 9))
        method = plugins.create(training_job(TrainingSettings(), name).method, fitted, WIDTH)
        network = FrozenNetwork(np.zeros(WIDTH), np.ones(WIDTH), 1, projects=False)
        method.finish(network, fitted, validation, lambda images: images.inputs)

    return {
        "PCA": lambda: fit_reduction(training.inputs, 0.95),
        "t-SNE": lambda: project(test, pca, 2000),
        "probes": lambda: probe_attributes(training, test),
        "SHAP": lambda: compare_attributions(training, test, np.ones(WIDTH), classifier("xgboost")),
        **{name: partial(fit_and_score, classifier(name)) for name in CLASSIFIERS},
        **{f"{name}_layer": partial(last_layer, name) for name in ("leace", "ours", "dfr")},
    }


def seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


if __name__ == "__main__":
    tenth, whole = stages(0.1), stages(1)
    print("| Stage | A tenth (CPU s) | MIMIC's size (CPU s) |\n|---|--:|--:|")
    for name in sys.argv[1:] or tenth:
        print(f"| {name} | {seconds(tenth[name]):.1f} | {seconds(whole[name]):.1f} |", flush=True)
