"""The one training loop, for every study and method."""

import logging
import math
import time
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from cxrfair.config.training import TrainingSettings
from cxrfair.core.errors import UserError
from cxrfair.core.files import write_text
from cxrfair.core.notes import History
from cxrfair.data.samples import Samples
from cxrfair.training.augmentation import augment, draw_transforms
from cxrfair.training.batches import infer, stream
from cxrfair.training.checkpoints import Checkpoint, State
from cxrfair.training.device import Device
from cxrfair.training.frozen import FrozenNetwork, Model
from cxrfair.training.methods.base import Batch, Method
from cxrfair.training.optimisers import learning_rate, make_optimiser
from cxrfair.training.selection import Yardstick, flagged_at_youden

TRAINING_VERSION = 1
"""Stands for the arithmetic of all training in the names of stored work. Raising it trains every
user's models again. tests/runs/test_golden.py fails when the arithmetic moves without it."""

log = logging.getLogger(__name__)


@dataclass
class Progress:
    """How far a training has come. With the weights and the optimiser, this is all its state."""

    epoch: int = 0
    step: int = 0
    seconds: float = 0.0
    totals: dict[str, Tensor] = field(default_factory=dict)
    history: History = field(default_factory=list)
    flagged: dict[int, Tensor] = field(default_factory=dict)
    """Each epoch's decisions on the validation images."""
    is_finished: bool = False
    kept_epoch: int = 0
    kept_score: float = -math.inf
    kept_weights: dict[str, Tensor] = field(default_factory=dict)


class Trainer:
    """Trains `network` in place. All randomness is a function of (seed, epoch, step)."""

    def __init__(
        self,
        network: Model,
        method: Method,
        training: Samples,
        validation: Samples,
        yardstick: Yardstick,
        settings: TrainingSettings,
        seed: int,
        device: Device,
        name: str = "training",
    ) -> None:
        self.network, self.method = network.place(device.where), method.to(device.where)
        self.training, self.validation, self.yardstick = training, validation, yardstick
        self.settings, self.seed, self.device, self.name = settings, seed, device, name
        # The network's parameters come first, so that a warm-up's Adam state fits any method.
        self.optimiser = make_optimiser([*network.parameters(), *method.parameters()], settings)
        self.scaler = torch.GradScaler(device.where.type, enabled=device.dtype == torch.float16)
        self.progress = Progress()
        # Only training is compiled: its batches all have one shape.
        self._forward = (
            torch.compile(network, mode="reduce-overhead", dynamic=False)
            if device.compiles
            else network
        )
        self._labels = torch.tensor(training.labels, device=device.where)
        ages = training.table.reindex(columns=["z"])["z"]
        self._z = torch.tensor(ages.to_numpy(np.float32), device=device.where)
        self._clock = time.monotonic()

    def state(self) -> State:
        return {
            "network": self.network.state_dict(),
            "method": self.method.state_dict(),
            "moments": self.optimiser.state_dict()["state"],
            "scaler": self.scaler.state_dict(),
            "progress": vars(self.progress),
        }

    def restore(self, state: State) -> None:
        """Go on from this training's own state, or from a warm-up's, which has no method's."""
        self.network.load_state_dict(state["network"])
        if state["method"]:
            self.method.load_state_dict(state["method"])
        self.optimiser.load_state_dict({**self.optimiser.state_dict(), "state": state["moments"]})
        if state["scaler"]:
            self.scaler.load_state_dict(state["scaler"])
        self.progress = Progress(**state["progress"])
        # An attribute's values can be corrected without training again, and the gaps then change.
        for epoch, row in enumerate(self.progress.history, 1):
            row["validation_gap"] = self._gap(epoch)

    def run(
        self,
        checkpoint: Checkpoint | None = None,
        *,
        until: int | None = None,
        history: Path | None = None,
    ) -> None:
        """Train to the end of epoch `until`, or of the last, resuming from `checkpoint`.

        Before each epoch, `history` is brought up to date with those that are done.
        """
        if checkpoint and (saved := checkpoint.load()):
            self.restore(saved)
            log.info("%s: found stored work: %d epochs and %d steps", self.name, *self._position)
        self._clock = time.monotonic()
        while self.progress.epoch < (until or self.settings.epochs) and not self._has_stalled:
            if history and self.progress.history:
                write_history(self.progress.history, history)
            self._train_epoch(checkpoint)
            self._validate()

    def complete(self, checkpoint: Checkpoint, history: Path | None = None) -> None:
        """Train to the end. The kept epoch's weights stay in the network and in `checkpoint`."""
        self.run(checkpoint, history=history)
        if self.progress.kept_weights:
            self.network.load_state_dict(self.progress.kept_weights)
            self.progress.kept_weights = {}
        if isinstance(self.network, FrozenNetwork):
            self.network.settle()
        if not self.progress.is_finished:
            self.progress.is_finished = True
            checkpoint.save({**self.state(), "moments": {}})

    def embed(self, images: Samples) -> np.ndarray:
        return infer(self.network, images, self.device, keep_features=True)[1]

    @property
    def _position(self) -> tuple[int, int]:
        return self.progress.epoch, self.progress.step

    @property
    def _has_stalled(self) -> bool:
        patience = self.settings.patience or math.inf
        return self.progress.epoch - self.progress.kept_epoch >= patience

    def _train_epoch(self, checkpoint: Checkpoint | None) -> None:
        progress, where = self.progress, self.device.where
        rng = np.random.default_rng([self.seed, progress.epoch])
        order = self.method.sample(rng)
        size = min(self.settings.batch_size, len(order))
        steps = len(order) // size
        order = order[: steps * size].reshape(steps, size)
        transforms = draw_transforms(order.size, self.settings.augmentation, rng)
        transforms_on_device = torch.from_numpy(transforms).view(steps, size, 2, 2).to(where)
        order_on_device = torch.from_numpy(order).to(where)

        self.network.train()
        self.method.train()
        remaining = self.training.rows[order[progress.step :]]
        for images in stream(self.training.source, remaining, self.device):
            self.device.seed(self.seed, *self._position)
            if not isinstance(self.network, FrozenNetwork):
                images = augment(images, transforms_on_device[progress.step])
            done = (progress.epoch + progress.step / steps) / self.settings.epochs
            self._step(images, order_on_device[progress.step], done)
            progress.step += 1
            if checkpoint and checkpoint.is_due():
                loss = self._means()["loss"]
                checkpoint.save(self.state())
                position = progress.epoch + 1, progress.step, steps
                reached = {"done": progress.epoch + progress.step / steps}
                log.info(
                    "%s: epoch %d, step %d/%d: loss %.4f", self.name, *position, loss, extra=reached
                )

    def _step(self, images: Tensor, index: Tensor, done: float) -> None:
        with self.device.autocast():
            logits, features = self._forward(images)
        batch = Batch(index, logits, features, self._labels[index], self._z[index], done)
        loss = self.method.loss(batch)
        self.scaler.scale(loss).backward()
        self.optimiser.param_groups[0]["lr"] = learning_rate(self.settings, done)
        self.scaler.step(self.optimiser)
        self.scaler.update()
        self.optimiser.zero_grad()
        totals = self.progress.totals
        for name, value in {"loss": loss, **batch.log}.items():
            totals[name] = value.detach().float() + totals.get(name, 0)

    def _means(self) -> dict[str, float]:
        """This epoch's averages so far. Only here does the host wait for the device."""
        progress = self.progress
        means = {name: total.item() / progress.step for name, total in progress.totals.items()}
        self._require_finite(means["loss"])
        started, self._clock = self._clock, time.monotonic()
        progress.seconds += self._clock - started
        return means

    def _require_finite(self, values: float | np.ndarray) -> None:
        if not np.isfinite(values).all():
            raise UserError(
                f"Training diverged in epoch {self.progress.epoch + 1}: the loss is not finite. "
                "Lower training.learning_rate or the method's strength, or set "
                "training.precision to float32."
            )

    def _gap(self, epoch: int) -> float:
        """Unknown for an epoch that version 0.2.0 trained."""
        if (flagged := self.progress.flagged.get(epoch)) is None:
            return math.nan
        return self.yardstick.gap(self.validation.labels, flagged.numpy())

    def _validate(self) -> None:
        progress, validation = self.progress, self.validation
        logits = infer(self.network, validation, self.device)[0]
        self._require_finite(logits)
        self.method.after_validation(validation, logits)
        measures = self.yardstick.measures(validation.labels, logits, self.settings.keep)
        *_, score = measures.values()
        epoch = progress.epoch + 1
        progress.flagged[epoch] = torch.from_numpy(flagged_at_youden(validation.labels, logits))
        row = {"epoch": epoch, **self._means(), **measures, "validation_gap": self._gap(epoch)}
        row["seconds"] = progress.seconds
        progress.history.append(row)
        progress.epoch, progress.step, progress.totals = epoch, 0, {}
        if self.settings.keep != "last" and progress.epoch > 1 and score > progress.kept_score:
            weights = self.network.state_dict()
            progress.kept_weights = {name: each.clone() for name, each in weights.items()}
            progress.kept_epoch, progress.kept_score = progress.epoch, score
        elif not progress.kept_weights:
            progress.kept_epoch = progress.epoch
        log.info(
            "%s: epoch %d/%d: loss %.4f, validation AUC %.3f, gap %.3f, %.0f s so far",
            *(self.name, epoch, self.settings.epochs),
            *(row[name] for name in ("loss", "validation_auc", "validation_gap", "seconds")),
            extra={"done": epoch},
        )


def write_history(rows: History, path: Path) -> None:
    write_text(pd.DataFrame(rows).to_csv(index=False), path)
