"""A study's tasks taken together: a long table of each method's means over them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from cxrfair.config.statistics import StatisticsSettings
from cxrfair.core.stored import write_frame
from cxrfair.evaluation.evidence import Evidence, mean_of, means_by_figure
from cxrfair.evaluation.family import FamilyPredictions, labelled
from cxrfair.evaluation.pooled import (
    JOINT_AUC,
    OF_ALL_ATTRIBUTES,
    Pooled,
    Rows,
    comparison_rows,
    mean_rows,
)
from cxrfair.evaluation.runs import measure_methods
from cxrfair.evaluation.shares import SHARE_LEFT, mean_share
from cxrfair.evaluation.table import ALL, TableNotes
from cxrfair.evaluation.trends import gap_name, within_name


def write_overview(
    tasks: Sequence[FamilyPredictions], settings: StatisticsSettings, path: Path
) -> None:
    """For each confounding that several tasks have, on their own test sets and on external ones.

    Its rows have no `studied`, and their `target` is such as `3 tasks`.
    """
    by_test_set: dict[str, list[FamilyPredictions]] = {}
    for task in tasks:
        keys = task.files[0].keys
        external = "" if keys.test_dataset == keys.dataset else keys.test_dataset
        by_test_set.setdefault(external, []).append(task)
    rows = [row for each in by_test_set.values() for row in _over_tasks(each, settings)]
    studied = {each.name: each for task in tasks for each in task.studied}
    notes = TableNotes(attributes=tuple(studied.values()), studied=tuple(studied), fingerprint="")
    write_frame(labelled(rows), path, notes)


def _over_tasks(tasks: Sequence[FamilyPredictions], settings: StatisticsSettings) -> list[Rows]:
    """Tasks on one dataset share their patients, so those are numbered once for all."""
    ids = [task.files[0].keys.test_dataset + "/" + task.patient_ids.astype(str) for task in tasks]
    everyone = pd.Index(np.unique(np.concatenate(ids)))
    together: dict[tuple[object, ...], list[tuple[Pooled, list[Evidence]]]] = {}
    for task, own_ids in zip(tasks, ids, strict=True):
        places = everyone.get_indexer(own_ids)
        for method in measure_methods(task, settings, in_brief=True)[1]:
            figures = [_renumbered(e, places, len(everyone)) for e in _figures(task, method)]
            together.setdefault((method.setting, method.keys.method), []).append((method, figures))
    methods = []
    for parts in (each for each in together.values() if len(each) > 1):
        figures = [each for _, of_task in parts for each in of_task]
        means = list(means_by_figure([e for e in figures if e.result.metric != SHARE_LEFT]))
        if shares := [each for each in figures if each.result.metric == SHARE_LEFT]:
            for name in dict.fromkeys(each.result.attribute for each in shares):
                means.append(mean_share([e for e in shares if e.result.attribute == name]))
            means.append(mean_share(shares, **OF_ALL_ATTRIBUTES))
        headline = {(each.result.attribute, each.result.metric): each for each in means}
        keys = {"target": f"{len(parts)} tasks", "studied": None}
        files = [file for method, _ in parts for file in method.files]
        files = [replace(file, keys=file.keys.model_copy(update=keys)) for file in files]
        methods.append(Pooled(files, headline))
    if not methods:
        return []
    compared = [(ALL, SHARE_LEFT), (ALL, JOINT_AUC), (ALL, "auc")]
    rows: list[Rows] = [(method.files, list(mean_rows(method))) for method in methods]
    return rows + comparison_rows(methods, compared, [], settings)


def _figures(task: FamilyPredictions, method: Pooled) -> Iterator[Evidence]:
    """Only the gaps by the attributes that this task studies."""
    own = method.headline
    yield own[ALL, "auc"]
    for each in task.studied:
        yield from (own[each.name, gap_name(each)], own[each.name, SHARE_LEFT])
    if len(task.studied) > 1:
        yield own[ALL, JOINT_AUC]
    elif task.studied:
        within = own[task.studied[0].name, within_name(task.studied[0])]
        yield mean_of([within], metric=JOINT_AUC, **OF_ALL_ATTRIBUTES)


def _renumbered(evidence: Evidence, places: np.ndarray, patients: int) -> Evidence:
    assert evidence.estimate
    influence = np.zeros((1, patients))
    influence[:, places] = evidence.estimate.influence
    return Evidence(evidence.result, replace(evidence.estimate, influence=influence))
