"""The steps that evaluate finished runs."""

from pathlib import Path

from cxrfair.config.statistics import StatisticsSettings
from cxrfair.evaluation import runs as evaluation
from cxrfair.evaluation.family import FamilyPredictions
from cxrfair.evaluation.group_curves import write_group_curves
from cxrfair.evaluation.keys import RunKeys
from cxrfair.evaluation.overview import write_overview
from cxrfair.studies.predictions import file_for


def evaluate(
    *,
    by_dataset: list[Path],
    runs: list[RunKeys],
    attributes: list[str],
    settings: StatisticsSettings,
    statistics: Path,
) -> None:
    predictions = [
        file_for(*pair) for pair in zip(by_dataset, (r.test_dataset for r in runs), strict=True)
    ]
    evaluation.evaluate(
        predictions=predictions,
        runs=runs,
        attributes=attributes,
        settings=settings,
        statistics=statistics,
    )


def summarise_study(
    *,
    by_dataset: list[Path],
    runs: list[list[RunKeys]],
    attributes: list[list[str]],
    settings: StatisticsSettings,
    curves: Path,
    overview: Path | None = None,
) -> None:
    """What takes all families of a user's study. `by_dataset` has their runs, one after another."""
    folders = iter(by_dataset)
    families = [
        FamilyPredictions(
            [file_for(next(folders), run.test_dataset) for run in keys], keys, settings, names
        )
        for keys, names in zip(runs, attributes, strict=True)
    ]
    write_group_curves(families, curves)
    if overview:
        write_overview(families, settings, overview)
