"""How fast this machine runs a network, from a few steps on noise."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from snakemake.utils import available_cpu_count

from cxrfair.config.network import NetworkSettings
from cxrfair.config.training import ComputeSettings, TrainingSettings
from cxrfair.core.attributes import SEX
from cxrfair.core.columns import label_column
from cxrfair.data.samples import Samples
from cxrfair.training.backbones import outline
from cxrfair.training.batches import infer
from cxrfair.training.device import Device, claim_device
from cxrfair.training.frozen import FrozenNetwork, Model
from cxrfair.training.methods.base import Method
from cxrfair.training.network import Network
from cxrfair.training.selection import Yardstick
from cxrfair.training.trainer import Trainer

# A CPU needs a few seconds for this many pixels, and a GPU would not be filled by them.
_CPU_PIXELS = 32 * 224**2
_STEPS, _HEAD_STEPS = 8, 100


@dataclass(frozen=True)
class Pace:
    """In seconds per image."""

    training: float
    inference: float


def time_training(settings: TrainingSettings, compute: ComputeSettings) -> Pace:
    with _device(compute, settings.precision) as device:
        batch, count = settings.batch_size, settings.batch_size * _STEPS
        if device.where.type == "cpu":
            count = max(2, min(count, _CPU_PIXELS // settings.network.image_size**2))
            batch = max(2, min(batch, count // 2))
        network, pictures = _network(settings.network), _pictures(settings.network, count)
        return _pace(network, pictures, settings.model_copy(update={"batch_size": batch}), device)


def time_head(settings: TrainingSettings, width: int, compute: ComputeSettings) -> Pace:
    """Of a head on a frozen network's embeddings."""
    with _device(compute.model_copy(update={"device": "cpu"}), "float32") as device:
        shape = settings.batch_size * _HEAD_STEPS, width
        embeddings = _samples(np.random.default_rng(0).standard_normal(shape, np.float32))
        network = FrozenNetwork(np.zeros(width), np.ones(width), 1, projects=False)
        return _pace(network, embeddings, settings, device)


def time_embedding(settings: NetworkSettings, precision: str, compute: ComputeSettings) -> Pace:
    with _device(compute, precision) as device:
        pixels = _CPU_PIXELS * (1 if device.where.type == "cpu" else 2 * _STEPS)
        pictures = _pictures(settings, max(2, pixels // settings.image_size**2))
        return Pace(0, _inference(_network(settings).place(device.where), pictures, device))


@contextmanager
def _device(compute: ComputeSettings, precision: str) -> Iterator[Device]:
    """As a job would have it. One more place on each GPU means that a run does not hold it up."""
    threads = torch.get_num_threads()
    torch.set_num_threads(min(compute.threads, available_cpu_count()))
    more = {"jobs_per_gpu": compute.jobs_per_gpu + 1, "compile": False}
    try:
        with claim_device(compute.model_copy(update=more), precision) as device:
            yield device
    finally:
        torch.set_num_threads(threads)


def _pace(network: Model, images: Samples, settings: TrainingSettings, device: Device) -> Pace:
    gentle = {"epochs": 2, "patience": None, "keep": "last", "learning_rate": 1e-6}
    validation, method = images.subset(np.arange(2)), Method(images, network.feature_count)
    yardstick, settings = Yardstick.of(validation.table, (SEX,)), settings.model_copy(update=gentle)
    trainer = Trainer(network, method, images, validation, yardstick, settings, 0, device)
    epoch = _second_time(lambda: trainer.run(until=trainer.progress.epoch + 1))
    trained = len(images) // settings.batch_size * settings.batch_size
    return Pace(epoch / trained, _inference(network, images, device))


def _inference(network: Model, images: Samples, device: Device) -> float:
    return _second_time(lambda: infer(network, images, device, keep_features=True)) / len(images)


def _second_time(work: Callable[[], object]) -> float:
    """The first includes choosing kernels and claiming memory."""
    work()
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def _network(settings: NetworkSettings) -> Network:
    return Network(outline(settings).blueprint, outputs=1)


def _pictures(settings: NetworkSettings, count: int) -> Samples:
    shape = count, settings.image_size, settings.image_size
    return _samples(np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8))


def _samples(inputs: np.ndarray) -> Samples:
    rows = np.arange(len(inputs))
    table = pd.DataFrame({label_column("noise"): rows % 2, SEX.name: SEX.groups[0]})
    return Samples(table, ["noise"], inputs, rows)
