"""How long the jobs of a run would take on this machine."""

import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd
import torch
from snakemake.utils import available_cpu_count

from cxrfair.core.columns import TEST, TRAIN, VALIDATION
from cxrfair.core.errors import UserError
from cxrfair.data.packing import decode
from cxrfair.studies.jobs import HeadJob
from cxrfair.training.backbones import outline
from cxrfair.workflow.effort import Effort, effort_of
from cxrfair.workflow.pace import Pace, time_embedding, time_head, time_training
from cxrfair.workflow.plan import Plan
from cxrfair.workflow.progress.wording import rough_time
from cxrfair.workflow.supervision import PlannedJob

# What a job costs beside the work that is timed. Elsewhere than on Linux, each imports anew.
_JOB_SECONDS = 1.0 if sys.platform == "linux" else 4.0
_TIMED_FILES = 8


@dataclass
class Measures:
    """What `check` has learnt of the data along the way."""

    images: dict[str, pd.Series] = field(default_factory=dict)
    """By the file of each split or cohort, how many it has in each part."""
    reading: dict[str, float] = field(default_factory=dict)
    """The seconds that each dataset's tables took."""
    paths: dict[str, pd.Series] = field(default_factory=dict)
    """Of each dataset's images."""
    widths: dict[Path, int] = field(default_factory=dict)
    """Of the embeddings in each of the user's files."""


def describe_duration(plan: Plan, jobs: list[PlannedJob], measures: Measures) -> Iterator[str]:
    if not (jobs := [job for job in jobs if job.must_run]):
        return
    estimate, parts, longest = _Estimate(plan, measures), defaultdict[str, float](float), 0.0
    for job in jobs:
        part, seconds = estimate.of(job)
        parts[part] += seconds * job.share
        parts["the rest"] += _JOB_SECONDS * job.share
        longest = max(longest, seconds)
    names = sorted(parts, key=parts.__getitem__, reverse=True)
    listed = ", ".join(f"{name} {rough_time(parts[name])}" for name in names)
    total = max(sum(parts.values()), longest)
    yield f"Time on all of this machine's cores: about {rough_time(total)} ({listed})."
    runs = [plan.runs[job.wildcards["run"]] for job in jobs if job.rule in ("train", "fit_head")]
    if fits := sum(bool(isinstance(run.job, HeadJob) or run.start) for run in runs):
        yield f"That leaves out the fitting of {fits:,} heads or last layers, which is not timed."


class _Estimate:
    def __init__(self, plan: Plan, measures: Measures) -> None:
        self.plan, self.measures, self.compute = plan, measures, plan.config.compute
        self._paces: dict[object, Pace] = {}
        self._decoding: dict[tuple[str, int], float] = {}

    def of(self, job: PlannedJob) -> tuple[str, float]:
        """The part of the run that it belongs to, and its seconds."""
        if job.rule == "manifest":
            return "reading", self.measures.reading[job.wildcards["dataset"]]
        if job.rule == "pack_images":
            dataset, size = job.wildcards["dataset"], int(job.wildcards["size"])
            images = len(self.measures.paths[dataset])
            cores = max(1, job.share * available_cpu_count())
            return "reading", images * self._decode(dataset, size) / cores
        if not (effort := effort_of(self.plan, job.rule, job.wildcards)):
            return "the rest", 0
        counts, pace = self.measures.images[effort.table], self._pace(effort)
        training, validation, test = (counts.get(each, 0) for each in (TRAIN, VALIDATION, TEST))
        scored = effort.passes * counts.sum() or validation + test
        seconds = effort.epochs * (training * pace.training + validation * pace.inference)
        if job.rule == "embed" and effort.network.frozen:  # It has no store to read from.
            source = self.plan.embeddings[job.wildcards["embedding"]].source
            decoding = self._decode(source.dataset, source.network.image_size)
            seconds += scored * decoding / min(self.compute.threads, available_cpu_count())
        return "training" if effort.training else "embedding", seconds + scored * pace.inference

    def _pace(self, effort: Effort) -> Pace:
        network, training = effort.network, effort.training
        key = network.model_dump_json(), effort.precision, training and training.batch_size
        if key in self._paces:
            return self._paces[key]
        try:
            if not training:
                pace = time_embedding(network, effort.precision, self.compute)
            elif network.frozen:
                width = network.embeddings and self.measures.widths[network.embeddings]
                pace = time_head(training, width or outline(network).feature_count, self.compute)
            else:
                pace = time_training(training, self.compute)
        except torch.OutOfMemoryError:
            raise UserError(
                f"A batch of {network.architecture} at {network.image_size} px does not fit the "
                "GPU's free memory. Lower training.batch_size, or wait until the GPU is free."
            ) from None
        return self._paces.setdefault(key, pace)

    def _decode(self, dataset: str, size: int) -> float:
        if (dataset, size) not in self._decoding:
            paths = self.measures.paths[dataset]
            drawn, start = paths.sample(_TIMED_FILES, replace=True), time.perf_counter()
            for path in drawn:
                decode(path, size)
            self._decoding[dataset, size] = (time.perf_counter() - start) / _TIMED_FILES
        return self._decoding[dataset, size]
