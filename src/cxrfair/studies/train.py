"""The steps that train: the shared warm-up, and any method on any split."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from pydantic import BaseModel

from cxrfair.config.training import ComputeSettings
from cxrfair.core.columns import TRAIN, VALIDATION
from cxrfair.core.notes import Cost, History
from cxrfair.core.storage import Storage, content_name
from cxrfair.core.stored import read_frame, read_notes, write_frame
from cxrfair.data.samples import Samples, warmup_column
from cxrfair.heads.head_folder import save_head
from cxrfair.heads.objective import validation_measures
from cxrfair.studies.inputs import Opened, open_embeddings, open_pictures
from cxrfair.studies.jobs import TrainingJob
from cxrfair.studies.models import describe_model
from cxrfair.studies.predictions import choose_thresholds, predict, write_predictions
from cxrfair.studies.seen import seen_after_fitting
from cxrfair.studies.training import TRAININGS, Training
from cxrfair.studies.upgrade import Predecessor
from cxrfair.training.batches import infer, probabilities
from cxrfair.training.checkpoints import load_state, save_state
from cxrfair.training.device import claim_device
from cxrfair.training.frozen import FrozenNetwork
from cxrfair.training.model_folder import read_info
from cxrfair.training.network import save_network
from cxrfair.training.trainer import Trainer, write_history


class WarmupNotes(BaseModel):
    stored_as: str


def warm_up(
    *,
    splits: Path,
    images: Path,
    weights: Path | None = None,
    chosen: Path | None = None,
    job: TrainingJob,
    checkpoint: Path,
    difficulty: Path,
    affinity: Path,
    compute: ComputeSettings,
    storage: Storage,
) -> None:
    """Train one ERM epoch, then record how hard it finds each training image."""
    data = _open(splits, images, chosen, job, compute)
    seen_after_fitting([data], weights)
    training, seen = data.images.split(TRAIN), data.images.split(TRAIN, VALIDATION)
    with _training(job, data, weights, None, None, compute, storage) as run:
        trainer, name = run.trainer(training), content_name(warmup_of=run.name(training))
        with storage.claim(TRAININGS, f"{name}.pt") as path:
            Predecessor(run, checkpoint.parent, splits, True).hand_over(trainer, training, path)
            stored = run.checkpoint(path)
            trainer.run(stored, until=1)
            # Other hardware would round these differently, and later trainings depend on them.
            if (logits := stored.load().get("logits")) is None:
                stored.save(trainer.state())
                logits = torch.from_numpy(infer(trainer.network, seen, run.device)[0])
                stored.save({**trainer.state(), "logits": logits})
    save_state(trainer.state(), checkpoint)
    hardness, affinities = _what_the_warmup_found(seen, probabilities(logits.numpy()))
    write_frame(hardness, difficulty, WarmupNotes(stored_as=name))
    write_frame(affinities, affinity)


def _what_the_warmup_found(seen: Samples, scores: np.ndarray) -> tuple[pd.DataFrame, pd.DataFrame]:
    from cxrfair.training.affinity import trend_affinity  # statsmodels is slow to import.

    thresholds = choose_thresholds(seen.table, seen.findings, scores).values()
    training, scores = seen.split(TRAIN), scores[seen.table["split"] == TRAIN]
    hardness = training.table[["image_id", "age", "z"]].assign(label=training.labels[:, 0])
    affinities = training.table[["image_id"]].copy()
    for finding, threshold in enumerate(thresholds):
        score, label = scores[:, finding], training.labels[:, finding]
        hardness[warmup_column("difficulty", finding)] = difficulty = np.abs(score - label)
        flagged = score >= (0.5 if threshold is None else threshold)
        hardness[warmup_column("misclassified", finding)] = flagged != label
        for contrast, z in enumerate(training.contrasts.T):
            weights, known = np.ones(len(z)), ~np.isnan(z)
            weights[known] = trend_affinity(difficulty[known], label[known], z[known])
            affinities[warmup_column("affinity", finding, contrast)] = weights
    return hardness, affinities


def train(
    *,
    splits: Sequence[Path],
    images: Sequence[Path],
    weights: Path | None = None,
    chosen: Path | None = None,
    warmup: Path | None = None,
    difficulty: Path | None = None,
    affinity: Path | None = None,
    start: Path | None = None,
    start_history: Path | None = None,
    job: TrainingJob,
    model: Path,
    history: Path,
    predictions: Path,
    by_dataset: Path,
    compute: ComputeSettings,
    storage: Storage,
) -> None:
    """Train on the first of `splits`, and score it and the others."""
    datasets = [_open(*files, chosen, job, compute) for files in zip(splits, images, strict=True)]
    seen = seen_after_fitting(datasets, weights)
    found = (difficulty, affinity) if difficulty and affinity else None
    with _training(job, datasets[0], weights, start, found, compute, storage) as run:
        before, training = Predecessor(run, model.parent, splits[0]), run.data.images.split(TRAIN)
        if job.strategy:
            trainer, name, curve = _train_actively(run, before)
        else:
            trainer, name = _complete(run, before, training, warmup, start_history, history)
            curve = trainer.progress.history
        network, progress = trainer.network, trainer.progress
        cost = Cost(
            seconds=curve[-1]["seconds"],
            parameters=sum(each.numel() for each in network.parameters()),
            training_images=len(trainer.training),
            device=str(run.device),
        )
        info = describe_model(job.name, run.data, weights, cost)

        def score(images: Samples) -> tuple[np.ndarray, np.ndarray]:
            logits, features = infer(network, images, run.device, keep_features=job.focus.probed)
            return probabilities(logits), features

        tables = predict(datasets, score, cost, info.seen_populations)
    info.thresholds, info.stored_as = tables[0][1].thresholds, name
    info.precision = job.training.precision
    info.details |= {
        "method_settings": job.method.settings,
        "training": job.training.model_dump(mode="json", exclude={"network"}),
        "seed": job.seed,
        "kept_epoch": progress.kept_epoch,
        "validation_auc": progress.history[progress.kept_epoch - 1]["validation_auc"],
    }
    if isinstance(network, FrozenNetwork):
        info.kind, info.classifier = "head", {"name": "logistic", "settings": {}}
        save_head(model, info, weights, network.arrays(), seen)
    else:
        info.blueprint = network.blueprint
        save_network(network, info, model, seen)
    write_history(curve, history)
    write_predictions(tables, predictions, by_dataset)


def _complete(
    run: Training,
    before: Predecessor,
    training: Samples,
    warmup: Path | None = None,
    start_history: Path | None = None,
    history: Path | None = None,
) -> tuple[Trainer, str]:
    """The trainer with its finished network, and the name that it is stored under."""
    trainer, name = run.trainer(training), run.name(training)
    method, network = trainer.method, trainer.network
    if run.start and start_history and not method.overrides("loss", "sample"):
        trainer.progress.kept_epoch = read_info(run.start).details["kept_epoch"]
        trainer.progress.history = pd.read_csv(start_history).to_dict("records")
    else:
        # In a training of one epoch, the warm-up would leave the method none.
        goes_on = method.continues_warmup and trainer.settings.epochs > 1
        if warmup and goes_on and not (run.is_frozen and method.learns_features):
            trainer.restore(load_state(warmup))
        with run.storage.claim(TRAININGS, f"{name}.pt") as path:
            before.hand_over(trainer, training, path)
            trainer.complete(run.checkpoint(path), history)
    if method.overrides("finish"):
        with run.storage.claim(TRAININGS, f"{name}-finished.pt") as path:
            if not path.exists():
                run.device.seed(run.job.seed)
                method.finish(network, trainer.training, trainer.validation, trainer.embed)
                save_state({"network": network.state_dict()}, path)
            network.load_state_dict(load_state(path)["network"])
    return trainer, name


def _train_actively(run: Training, before: Predecessor) -> tuple[Trainer, str, History]:
    from cxrfair.heads.active import Learner, learn_actively

    pool, latest = run.data.images.split(TRAIN), list[tuple[Trainer, str]]()

    def outputs(images: Samples) -> tuple[np.ndarray, np.ndarray]:
        logits, features = infer(latest[0][0].network, images, run.device, keep_features=True)
        return probabilities(logits), features

    def fit(rows: np.ndarray) -> tuple[str, dict[str, float]]:
        latest[:] = [_complete(run, before, pool.subset(rows))]
        (trainer, name), validation = latest[0], run.validation
        measures = validation_measures(validation.labels, outputs(validation)[0], validation.groups)
        return name, {**measures, "seconds": trainer.progress.seconds}

    job, pool_name = run.job, content_name(pool=run.content(pool))
    assert job.strategy and job.active_learning
    learner = Learner(fit, lambda rows: outputs(pool.subset(rows)), pool_name)
    curve = learn_actively(
        learner,
        pool,
        job.strategy,
        job.active_learning,
        job.seed,
        run.storage,
        before.rounds_done(pool),
    )
    return *latest[0], curve


def _open(
    splits: Path, images: Path, chosen: Path | None, job: TrainingJob, compute: ComputeSettings
) -> Opened:
    if job.training.network.frozen:
        return open_embeddings(splits, images, job.focus, chosen)
    return open_pictures(splits, images, job.focus, chosen, compute)


@contextmanager
def _training(
    job: TrainingJob,
    data: Opened,
    weights: Path | None,
    start: Path | None,
    found: tuple[Path, Path] | None,
    compute: ComputeSettings,
    storage: Storage,
) -> Iterator[Training]:
    """`found` are the warm-up's tables. A head on embeddings trains fastest on a CPU."""
    warmup, name, precision = None, None, job.training.precision
    if found:
        hardness, affinities = (read_frame(each).set_index("image_id") for each in found)
        warmup = hardness.drop(columns=["age", "z", "label"]).join(affinities)
        name = read_notes(found[0], WarmupNotes).stored_as
    if job.training.network.frozen:
        compute, precision = ComputeSettings(device="cpu"), "float32"
    with claim_device(compute, precision) as device:
        seconds = compute.checkpoint_seconds
        yield Training(job, data, weights, start, warmup, name, device, storage, seconds)
