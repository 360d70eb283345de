"""The jobs that a run still has to do, and the disk space that they will fill."""

import shutil
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import cache

from cxrfair.config.network import NetworkSettings
from cxrfair.core.errors import UserError
from cxrfair.data.store import stored_bytes
from cxrfair.studies.jobs import TrainingJob
from cxrfair.training.backbones import outline
from cxrfair.workflow.plan import Plan
from cxrfair.workflow.progress.wording import rough_size
from cxrfair.workflow.supervision import PlannedJob

# A model is stored and shown. A warm-up is too, each time with Adam's two moments.
_COPIES = {"train": 2, "warmup": 6}
_FLOAT_BYTES = 4


def describe_workload(
    plan: Plan, jobs: list[PlannedJob], image_counts: Mapping[str, int]
) -> Iterator[str]:
    """`image_counts` has each dataset's images and, by its folder, those that each store keeps."""
    jobs = [job for job in jobs if job.must_run]
    runs = [plan.runs[job.wildcards["run"]] for job in jobs if job.rule == "train"]
    trainings = sum(run.keys.retrains_network and not run.start for run in runs)
    yield f"Jobs to run: {len(jobs):,}, of which {trainings:,} train a whole network."
    if trainings and (plan.config.results / "datasets").exists():
        yield "One that was finished before, with the same settings and data, is only read back."

    needed = _bytes_needed(plan, jobs, image_counts)
    parts = ", ".join(f"{name} {rough_size(size)}" for name, size in needed.items() if size)
    results = plan.config.results.absolute()
    nearest = next(path for path in (results, *results.parents) if path.exists())
    total, free = needed.total(), shutil.disk_usage(nearest).free
    amount = f"about {rough_size(total)} ({parts})" if total else "little, only for the results"
    yield f"Disk needed: {amount}. Free: {rough_size(free)}."
    if total > free:
        raise UserError(f"{plan.config.results} will not fit. Set results_dir to a larger disk.")


def _bytes_needed(
    plan: Plan, jobs: list[PlannedJob], image_counts: Mapping[str, int]
) -> Counter[str]:
    needed = Counter({"image stores": 0, "models": 0, "embeddings": 0})
    for job in jobs:
        if job.rule == "pack_images":
            index, size = job.outputs[0], int(job.wildcards["size"])
            kept = image_counts[index.parent.relative_to(plan.config.results).as_posix()]
            needed["image stores"] += max(0, kept * size**2 - stored_bytes(index))
        elif job.rule == "embed":
            source = plan.embeddings[job.wildcards["embedding"]].source
            each = _FLOAT_BYTES * _sizes(source.network.model_dump_json())[1]
            needed["embeddings"] += 2 * each * image_counts[source.dataset]
        elif job.rule in _COPIES:
            (folder,) = job.wildcards.values()
            settings = (plan.runs.get(folder) or plan.warmups[folder]).job
            if isinstance(settings, TrainingJob) and not settings.training.network.frozen:
                weights = _sizes(settings.training.network.model_dump_json())[0]
                needed["models"] += _COPIES[job.rule] * weights
    return needed


@cache
def _sizes(network: str) -> tuple[int, int]:
    """The bytes of a network's weights, and the width of its embedding."""
    shapes = outline(NetworkSettings.model_validate_json(network))
    return sum(each.nbytes for each in shapes.state_dict().values()), shapes.feature_count
