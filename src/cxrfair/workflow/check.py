"""Do a run's cheap steps in a scratch folder, and describe what the rest would take."""

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from textwrap import indent

import pandas as pd

from cxrfair.core import plugins
from cxrfair.core.attributes import Attribute
from cxrfair.core.columns import TEST, TRAIN, VALIDATION, findings_in, label_column
from cxrfair.core.errors import UserError
from cxrfair.core.notes import SplitNotes
from cxrfair.data.cohort import Cohort, select_cohort
from cxrfair.data.exclusions import passes
from cxrfair.data.manifest import Manifest, build_manifest
from cxrfair.data.readers import open_reader
from cxrfair.data.splits import REMEDY, division_notes, make_splits, one_sided_findings
from cxrfair.heads.user_embeddings import match_embeddings
from cxrfair.studies.jobs import HeadJob, TrainingJob
from cxrfair.studies.run import Split, Task
from cxrfair.training.device import describe_device
from cxrfair.workflow.check_data import counts_as_text, describe_cohort, describe_dataset
from cxrfair.workflow.check_models import Divided, check_models
from cxrfair.workflow.duration import Measures, describe_duration
from cxrfair.workflow.invocation import Invocation
from cxrfair.workflow.plan import Plan
from cxrfair.workflow.same_name import replacement_warning
from cxrfair.workflow.workload import describe_workload

_FEW_CASES = 10


def check_run(invocation: Invocation, sample: int) -> Iterator[str]:
    """Lines to print, as they become known. Whatever would stop the run is a UserError."""
    plan = Plan(invocation.config())
    plan.require_sources()  # A missing file should not wait for another dataset's tables.
    yield from _own_classes(plan)
    config, image_counts, divided = plan.config, {}, Divided()
    measures = Measures()
    with tempfile.TemporaryDirectory() as scratch:
        for dataset in config.used_datasets:
            reader = open_reader(config.datasets[dataset], config.data_dir, Path(scratch, dataset))
            start = time.perf_counter()
            manifest = build_manifest(dataset, reader, config.own_attributes(dataset))
            measures.reading[dataset] = time.perf_counter() - start
            image_counts[dataset] = len(manifest.images)
            for store in (name for name, each in plan.sources.items() if each.dataset == dataset):
                image_counts[store] = int(passes(plan.kept_in(store), manifest.images).sum())
            yield from describe_dataset(manifest, reader)
            for task in plan.tasks.values():
                if task.source.dataset == dataset:
                    yield f"\nCohort {task.name}"
                    lines = _check_task(plan, task, manifest, sample, divided, measures)
                    yield from (indent(text, "  ") for text in lines)
            yield ""
        yield from check_models(plan, divided, sample, Path(scratch, "weights"))
        yield f"Device: {describe_device(config.compute)}"
        jobs = invocation.jobs()
        yield from describe_workload(plan, jobs, image_counts)
        yield from describe_duration(plan, jobs, measures)
    if warning := replacement_warning(config.results, invocation.config_files):
        yield f"\n{warning}"
    yield "\nReady to run."


def _own_classes(plan: Plan) -> Iterator[str]:
    """Load the user's methods and heads, whose jobs would start only after hours."""
    components = {}
    for job in (run.job for run in plan.runs.values()):
        if isinstance(job, TrainingJob):
            components[job.name] = [job.method]
        elif isinstance(job, HeadJob) and job.head:
            components[f"+{job.head.name}"] = job.head.candidates
    for component in (each for some in components.values() for each in some if not each.version):
        try:
            plugins.fitting_class(component, None, None)  # Both kinds take two arguments.
        except ImportError as error:  # A conda environment may have what this one lacks.
            yield f"Could not load {component.reference} here, and its jobs must: {error}\n"


def _check_task(
    plan: Plan, task: Task, manifest: Manifest, sample: int, divided: Divided, measures: Measures
) -> Iterator[str]:
    network, files = task.source.network, None
    if network.embeddings:
        files, features = match_embeddings(manifest.images, network.embeddings)
        measures.widths[network.embeddings] = features.shape[1]
    cohort = select_cohort(manifest, task.findings, task.filters, files)
    measures.paths[task.source.dataset] = manifest.images["path"]
    measures.images[task.cohort] = pd.Series({"all": len(cohort.images)})
    if (name := plan.config.statistics.adjust_for) and cohort.images[name].isna().all():
        raise UserError(f"'{task.source.dataset}' records no {name}. Remove statistics.adjust_for.")
    yield from describe_cohort(
        manifest,
        cohort,
        task.filters,
        image_size=None if network.embeddings else network.image_size,
        sample=sample,
        contact_sheet=plan.config.results / f"cohorts/{task.name}/contact_sheet.png",
    )
    splits = [split for split in plan.splits.values() if split.task.name == task.name]
    paths, counts = manifest.images.set_index("image_id")["path"], dict[str, pd.Series]()
    for split in splits:
        images, notes = _divide(plan, split, cohort)
        divided[split.file] = images.join(paths, on="image_id"), notes
        counts |= _counts(images, split)
        measures.images[split.file] = images["split"].value_counts()
    yield counts_as_text(pd.DataFrame(counts, [TRAIN, VALIDATION, TEST]).fillna(0).astype(int).T)
    for split in splits:
        _require_both_labels(divided[split.file][0], split)
    yield from _thin_validation([divided[split.file][0] for split in splits])
    images = pd.concat((divided[split.file][0] for split in splits), ignore_index=True)
    tested = images[images["split"] == TEST]
    for attribute in map(cohort.notes.attribute, splits[0].attributes):
        if not attribute.continuous:
            yield from _describe_groups(tested, attribute, plan.config.statistics.min_patients)


def _require_both_labels(images: pd.DataFrame, split: Split) -> None:
    losses = {VALIDATION: "no threshold could be chosen", TEST: "nothing could be measured"}
    for part in [TEST] if split.test_only else losses:
        for finding in one_sided_findings(images, part):
            raise UserError(
                f"The {part} set of {split.task.name}, {_title(split)}, has only one value of "
                f"{finding}, so {losses[part]} for it. {REMEDY}"
            )


def _thin_validation(splits: list[pd.DataFrame]) -> Iterator[str]:
    sets = [rows for each in splits if len(rows := each[each["split"] == VALIDATION])]
    for finding in findings_in(splits[0].columns) if sets else []:
        if (cases := min(rows[label_column(finding)].sum() for rows in sets)) < _FEW_CASES:
            yield (
                f"Warning: a validation set has only {cases:.0f} of the images with {finding}, so "
                "its threshold and epoch are mostly chance. Raise split.validation_fraction."
            )


def _describe_groups(tested: pd.DataFrame, attribute: Attribute, least: int) -> Iterator[str]:
    for finding in findings_in(tested.columns):
        positive = tested[tested[label_column(finding)] == 1]
        patients = positive.groupby(attribute.members(positive))["patient_id"]
        counts = patients.nunique().reindex(attribute.groups, fill_value=0)
        listed = ", ".join(f"{group} {count:,}" for group, count in counts.items())
        yield f"Test patients with {finding}, by {attribute.name}: {listed}"
        if (counts >= least).sum() < 2:
            yield (
                f"Warning: that gap cannot be judged, since it takes two groups of {least}. Use "
                "more patients, test them all with `folds`, or merge small groups."
            )


def _divide(plan: Plan, split: Split, cohort: Cohort) -> tuple[pd.DataFrame, SplitNotes]:
    how = split.division, split.attributes, split.test_only
    about = {"population": plan.population(split.dataset), "split": division_notes(split.division)}
    return make_splits(cohort.images, cohort.notes, *how), SplitNotes(**dict(cohort.notes), **about)


def _counts(images: pd.DataFrame, split: Split) -> dict[str, pd.Series]:
    """Its images, and each finding's positive ones."""
    title, by_split = _title(split), images.groupby("split")
    positives = {
        f"{title}: with {name}": by_split[label_column(name)].sum()
        for name in findings_in(images.columns)
    }
    return {title: by_split.size(), **positives}


def _title(split: Split) -> str:
    if not (division := split.division):
        return "all patients"
    title = f"split {division.seed}" if division.fold is None else f"fold {division.fold}"
    if division.shift:
        # Each study has its own word for it, in its config and in its folders.
        word = "confounding" if split.file.startswith("study/") else "gamma"
        title += f", {word} {division.shift.strength:g}"
    return f"{title}, as a test set" if split.test_only else title
