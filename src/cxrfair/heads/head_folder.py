"""A head as a model folder, which holds its backbone too."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from cxrfair.config.heads import CLASSIFIERS
from cxrfair.core import plugins
from cxrfair.core.errors import UserError
from cxrfair.core.files import atomic, copy_folder
from cxrfair.core.plugins import Component
from cxrfair.heads.classifiers.base import sigmoid
from cxrfair.heads.reduction import Reduction
from cxrfair.training.model_folder import (
    BACKBONE_FOLDER,
    WEIGHTS_FILE,
    Arrays,
    ModelInfo,
    damaged,
    read_info,
    read_weights,
    write_model,
)

Scorer = Callable[[np.ndarray], np.ndarray]


def save_head(
    folder: Path,
    info: ModelInfo,
    backbone: Path | None,
    arrays: Arrays,
    seen: np.ndarray | None = None,
) -> None:
    """`arrays` are its reduction's and its classifier's. The backbone's own head has none.

    A head on a user's embeddings has no `backbone`.
    """
    with atomic(folder) as scratch:
        if backbone:
            copy_folder(backbone, scratch / BACKBONE_FOLDER)
        write_model(scratch, info, arrays, seen)


def load_head(folder: Path) -> Scorer:
    """From embeddings to scores. Only built-in classifiers load, so the folder runs no code."""
    info = read_info(folder)
    if info.classifier and info.classifier["name"] not in CLASSIFIERS:
        raise UserError(
            f"{folder} was fitted by {info.classifier['name']}, which is not part of cxrfair, and "
            f"a model folder may not name code to run. What it learnt is in {WEIGHTS_FILE}."
        )
    arrays = read_weights(folder)
    if info.classifier is None:
        return own_head(folder / BACKBONE_FOLDER, info.findings)
    if not {"mean", "scale"} <= set(arrays):
        raise damaged(folder, f"{WEIGHTS_FILE} is not that of a head")
    reference = CLASSIFIERS[info.classifier["name"]].reference
    component = Component(reference=reference, settings=info.classifier["settings"])
    classifier, reduction = plugins.create(component, 0, 1), Reduction.of(arrays)
    classifier.arrays = {k: v for k, v in arrays.items() if k not in reduction.arrays()}
    try:
        outputs = classifier.scores(reduction(reduction.mean[None])).shape[1]
    except Exception as error:  # Each classifier fails in its own way on another's arrays.
        raise damaged(folder, f"its weights do not fit its classifier: {error!r}") from None
    if outputs != len(info.findings):
        listed = len(info.findings)
        raise damaged(folder, f"it lists {listed} findings, but its weights are for {outputs}")
    return lambda embeddings: classifier.scores(reduction(embeddings))


def describe(component: Component) -> dict[str, object]:
    """A classifier by its name in the config, which stays when its code moves."""
    names = {each.reference: name for name, each in CLASSIFIERS.items()}
    name = names.get(component.reference, component.reference.rpartition(":")[2] + " (your own)")
    return {"name": name, "settings": component.settings}


def last_layer(backbone: Path, findings: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """The weights and biases with which a network scores `findings`."""
    info = read_info(backbone)
    if untrained := [finding for finding in findings if finding not in info.findings]:
        raise UserError(
            f"The backbone in {backbone} was never trained on {', '.join(untrained)}. Leave that "
            "out of head_study.findings, or set the backbone's own_head to false."
        )
    outputs = [info.findings.index(finding) for finding in findings]
    arrays = read_weights(backbone)
    return arrays["head.weight"][outputs], arrays["head.bias"][outputs]


def own_head(backbone: Path, findings: list[str]) -> Scorer:
    """A network's own scores, with TorchXRayVision's rescaling where it has one."""
    info, (weight, bias) = read_info(backbone), last_layer(backbone, findings)
    points = dict(zip(info.findings, info.operating_points or [], strict=False))

    def scores(embeddings: np.ndarray) -> np.ndarray:
        chances = sigmoid(embeddings @ weight.T + bias)
        for column, finding in zip(chances.T, findings, strict=True):
            if finding in points:
                column[:] = np.interp(column, [0, points[finding], 1], [0, 0.5, 1])
        return chances

    return scores
