"""What jobs ask of a machine or a cluster, and what this machine has to give."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cxrfair.config.data import DatasetSettings
from cxrfair.config.network import SMALL_NETWORK
from cxrfair.config.phantom import PhantomSettings
from cxrfair.config.training import ComputeSettings, TrainingSettings
from cxrfair.data.store import stored_bytes
from cxrfair.training.nvidia import CUDA126_INDEX, local_gpu_count

Resource = int | Callable[..., int]

_MOST_PACKING_THREADS = 32
# Measured for DenseNet-121 in float32, which is at the hungry end of the usual backbones.
_ACTIVATION_MB_PER_PIXEL = 0.0031
# Few nodes could give more. What does not fit is read from disk in each epoch.
_MOST_MB_FOR_A_STORE = 64_000


def growing(amount: int | Callable[[Any, Any], float]) -> Callable[..., int]:
    """Each retry asks for half as much again, since time or memory is what usually ran out."""

    def for_attempt(wildcards: Any, input: Any, attempt: int) -> int:
        first = amount(wildcards, input) if callable(amount) else amount
        return round(first * 1.5 ** (attempt - 1))

    return for_attempt


def needs(mem_mb: int | Callable[[Any, Any], float], minutes: int) -> dict[str, Resource]:
    return {"mem_mb": growing(mem_mb), "runtime": growing(minutes)}


def for_embeddings(wildcards: Any, input: Any) -> float:
    """Memory for a job that holds its input a few times over."""
    return 1500 + 6 * input.size_mb


@dataclass
class Hardware:
    """Whether networks run on GPUs. Snakemake says where jobs run only after reading the rules."""

    compute: ComputeSettings
    on_cluster: bool = True
    has_gpu: bool = False

    def limit(self, totals: Any, on_cluster: bool) -> None:
        """On one machine, start only as many jobs as its memory and GPUs can hold."""
        self.on_cluster, self.has_gpu = on_cluster, self.compute.device in ("auto", "cuda")
        if not on_cluster:
            gpus = local_gpu_count() if self.has_gpu else 0
            self.has_gpu = gpus > 0
            totals.setdefault("mem_mb", local_memory_mb())
            totals.setdefault("gpu", gpus * self.compute.jobs_per_gpu)

    def network_needs(
        self, settings: Callable[[Any], TrainingSettings], minutes: int
    ) -> dict[str, Resource]:
        def gpu(wildcards: Any) -> int:
            return int(self.has_gpu and not settings(wildcards).network.frozen)

        def memory(wildcards: Any, input: Any) -> float:
            training = settings(wildcards)
            if training.network.frozen:
                return for_embeddings(wildcards, input)
            if self.has_gpu:
                return 8000
            if training.network.architecture == SMALL_NETWORK:
                return 1500
            pixels = training.batch_size * training.network.image_size**2
            return 2000 + _ACTIVATION_MB_PER_PIXEL * pixels

        def with_store(wildcards: Any, input: Any, attempt: int) -> int:
            """Slurm counts the store's cached pages against each job. Local jobs share them."""
            own = growing(memory)(wildcards, input, attempt)
            if not self.on_cluster or settings(wildcards).network.frozen:
                return own
            # Any others are of external datasets, which are read only once.
            index = input.images if isinstance(input.images, str) else input.images[0]
            return own + min(stored_bytes(Path(index)) // 10**6, _MOST_MB_FOR_A_STORE)

        return {"mem_mb": with_store, "runtime": growing(minutes), "gpu": gpu}

    def packing_threads(self, dataset: DatasetSettings) -> int:
        """On one machine it takes every core, unless its images are too small to gain by that."""
        if self.on_cluster or isinstance(dataset, PhantomSettings):
            return self.compute.threads
        return _MOST_PACKING_THREADS

    def inference_needs(self, minutes: int) -> dict[str, Resource]:
        return needs(8000, minutes) | {"gpu": lambda wildcards: int(self.has_gpu)}


def share_of_machine(job: Any) -> float:
    """Of its cores, memory or GPUs, whichever the Snakemake job takes most of."""
    limits, shares = job.dag.workflow.global_resources, []
    for name in ("_cores", "mem_mb", "gpu"):
        asked, limit = job.resources.get(name), limits[name].value if name in limits else None
        if isinstance(asked, int) and limit:
            shares.append(asked / limit)
    return 1 / max(1, int(1 / max(shares, default=1)))


def train_environment() -> str:
    """The conda environment of rules that run a network, from the workflow's folder."""
    return "envs/cuda126/train.yaml" if os.environ.get(CUDA126_INDEX) else "envs/train.yaml"


def local_memory_mb(root: Path = Path("/")) -> int:
    """Nine tenths of this machine's memory, or of what a container or Slurm allows this process."""
    installed = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return int(0.9 * min([installed, *_cgroup_limits(root)]) / 1e6)


def _cgroup_limits(root: Path) -> Iterator[int]:
    """In bytes. The limit may be set on any group above this process's own."""
    memberships = root / "proc/self/cgroup"
    for line in memberships.read_text().splitlines() if memberships.exists() else []:
        _, controllers, group = line.split(":", 2)
        if not controllers:  # Version 2.
            mount, name = root / "sys/fs/cgroup", "memory.max"
        elif "memory" in controllers.split(","):
            mount, name = root / "sys/fs/cgroup/memory", "memory.limit_in_bytes"
        else:
            continue
        own = Path(group.lstrip("/"))
        for path in (mount / each / name for each in (own, *own.parents)):
            if os.access(path, os.R_OK) and (limit := path.read_text().strip()) != "max":
                yield int(limit)
