"""The steps that run a frozen network over images."""

import logging
from pathlib import Path

import numpy as np
import pandas as pd

from cxrfair.config.training import AugmentationSettings, ComputeSettings
from cxrfair.core.columns import TRAIN, VALIDATION, score_column
from cxrfair.core.errors import UserError
from cxrfair.core.files import atomic
from cxrfair.core.notes import PredictionNotes
from cxrfair.core.storage import Storage, content_name
from cxrfair.core.stored import read_frame, read_notes
from cxrfair.data.pictures import Pictures
from cxrfair.data.samples import Samples
from cxrfair.data.store import ImageStore
from cxrfair.heads.embedding_table import write_embeddings
from cxrfair.heads.remembered import remembered
from cxrfair.studies.inputs import open_pictures
from cxrfair.studies.jobs import Focus
from cxrfair.training.augmentation import draw_transforms
from cxrfair.training.balance import in_worst_groups
from cxrfair.training.batches import infer
from cxrfair.training.device import Device, claim_device
from cxrfair.training.model_folder import WEIGHTS_FILE, Arrays, read_arrays, read_info, write_arrays
from cxrfair.training.network import Network, load_encoder

log = logging.getLogger(__name__)

EMBEDDING_VERSION = 1
"""Stands for the arithmetic of embedding, as `TRAINING_VERSION` does for training."""
# An interrupted job loses at most this many pixels' work: 1,024 images of 224 px.
PIXELS_PER_PART = 1024 * 224**2


def embed(
    *,
    table: Path,
    index: Path,
    backbone: Path,
    precision: str,
    embeddings: Path,
    compute: ComputeSettings,
    storage: Storage,
) -> None:
    """Embed the images of a table, but for those that this network has embedded before."""
    images, store = read_frame(table, ["image_id"]), ImageStore(index)
    images["content_hash"] = store.hashes(images["image_id"]).astype(str)
    kind = f"embeddings/{_encoder_name(backbone, precision)}"
    found: dict[str, np.ndarray] = {}

    def take_from(part: Path) -> None:
        arrays = read_arrays(part)
        hashes = arrays["hashes"].view("S32").astype(str)
        if (wanted := pd.Index(hashes).isin(images["content_hash"])).any():
            found.update(zip(hashes[wanted], arrays["features"][wanted], strict=True))
            storage.used.add(part)

    for part in sorted((storage.folder / kind).glob("[!.]*")):
        take_from(part)
    new = images[~images["content_hash"].isin(found.keys())]
    if len(new):
        rows, step = np.arange(len(new)), PIXELS_PER_PART // store.size**2
        pictures = Samples(new, [], Pictures(store, new["image_id"], compute), rows)
        with claim_device(compute, precision) as device:
            network = load_encoder(backbone)[0].place(device.where)
            log.info("embedding %s images (%s)", len(new), device, extra={"done": 0})
            for start in range(0, len(new), step):
                some = pictures.subset(rows[start : start + step])
                hashes = some.table["content_hash"].to_numpy("S32").view(np.uint8)
                with storage.claim(kind, f"{content_name(hashes=hashes)}.safetensors") as part:
                    if not part.exists():
                        _write(
                            {"hashes": hashes, "features": _features(network, some, device)}, part
                        )
                take_from(part)
                done = start + len(some)
                log.info(
                    "embedded %s of %s images", done, len(new), extra={"done": done / len(new)}
                )
    write_embeddings(images, np.array([found[each] for each in images["content_hash"]]), embeddings)


def embed_worst_groups(
    *,
    splits: Path,
    index: Path,
    backbone: Path,
    baseline: Path,
    copies: int,
    augmentation: AugmentationSettings,
    focus: Focus,
    precision: str,
    seed: int,
    augmented: Path,
    compute: ComputeSettings,
    storage: Storage,
) -> None:
    """Embed augmented copies of the training images whose groups the baseline serves worst."""
    images = open_pictures(splits, index, focus, None, compute).images
    findings = list(read_notes(baseline, PredictionNotes).thresholds)
    images = Samples(images.table, findings, images.source, images.rows, images.attributes)
    training, validation = images.split(TRAIN), images.split(VALIDATION)
    scores = read_frame(baseline).query("split == @VALIDATION")[list(map(score_column, findings))]
    worst = in_worst_groups(
        training.groups, validation.groups, validation.labels, scores.to_numpy()
    )
    rows = np.repeat(np.flatnonzero(worst), copies)
    transforms = draw_transforms(len(rows), augmentation, np.random.default_rng(seed))

    def embed_copies() -> Arrays:
        with claim_device(compute, precision) as device:
            network = load_encoder(backbone)[0].place(device.where)
            return {"features": _features(network, training.subset(rows), device, transforms)}

    pictures = training.table["content_hash"].to_numpy("S32")[rows]
    name = content_name(by=_encoder_name(backbone, precision), of=[pictures, transforms])
    arrays, seconds = remembered(storage, "augmented", name, embed_copies)
    _write({**arrays, "rows": rows, "seconds": np.array(seconds)}, augmented)


def _encoder_name(backbone: Path, precision: str) -> str:
    weights = read_arrays(backbone / WEIGHTS_FILE)
    return content_name(
        version=EMBEDDING_VERSION,
        blueprint=read_info(backbone).blueprint.model_dump(exclude_defaults=True),
        weights={name: each for name, each in weights.items() if not name.startswith("head.")},
        precision=precision,
    )


def _features(
    network: Network, images: Samples, device: Device, transforms: np.ndarray | None = None
) -> np.ndarray:
    features = infer(network, images, device, transforms=transforms, keep_features=True)[1]
    if not np.isfinite(features).all():
        raise UserError("An embedding is not finite. Set training.precision to float32.")
    return features


def _write(arrays: Arrays, path: Path) -> None:
    with atomic(path) as scratch:
        write_arrays(arrays, scratch)
