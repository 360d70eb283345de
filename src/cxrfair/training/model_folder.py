"""A finished model as a folder of data: `model.json`, `weights.safetensors` and a model card."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BaseModel, Field, FiniteFloat, PositiveInt, ValidationError, model_validator
from safetensors import SafetensorError
from safetensors.numpy import load, save

import cxrfair
from cxrfair.config.base import explain
from cxrfair.core.errors import UserError
from cxrfair.core.files import sha256_of
from cxrfair.core.notes import SplitNotes
from cxrfair.core.stored import FORMAT_VERSION, check_version

INFO_FILE, WEIGHTS_FILE, CARD_FILE = "model.json", "weights.safetensors", "README.md"
SEEN_FILE = "seen_images.safetensors"
BACKBONE_FOLDER = "backbone"
EMBEDDINGS = "embeddings"
"""The architecture of a head that was fitted to a user's own embeddings."""
Arrays = dict[str, np.ndarray]

_CHECKED_FILES = WEIGHTS_FILE, f"{BACKBONE_FOLDER}/{INFO_FILE}", f"{BACKBONE_FOLDER}/{WEIGHTS_FILE}"


class Zoom(BaseModel, frozen=True):
    """Resize an image to `resize` pixels, and keep the middle `crop` of them."""

    resize: PositiveInt
    crop: PositiveInt
    mode: Literal["bilinear", "bicubic"]


class Blueprint(BaseModel, frozen=True):
    """All that is needed to build a network again. It sees (grey level - mean) / std."""

    architecture: str
    image_size: int
    mean: tuple[FiniteFloat, ...] = (127.5,)
    """One per input channel. Colour checkpoints and Hugging Face models have three."""
    std: tuple[Annotated[FiniteFloat, Field(gt=0)], ...] = (64.0,)
    zoom: Zoom | None = None
    config: dict[str, Any] | None = None
    """Whatever else its family needs to build it."""

    @model_validator(mode="after")
    def _describes_an_input(self) -> Self:
        if not self.mean or len(self.mean) != len(self.std):
            raise ValueError("mean and std need one number for each channel")
        if self.image_size < 1 and self.architecture != EMBEDDINGS:
            raise ValueError("image_size must be positive")
        return self


class SeenPatients(BaseModel, frozen=True):
    """Patients that a model has learnt from. It names a split, so that it holds no ids."""

    population: str
    split: dict[str, Any] | None = None
    """None if any of its patients may have been used."""

    @classmethod
    def of(cls, notes: SplitNotes) -> "SeenPatients":
        return cls(population=notes.population, split=notes.split)


class ModelInfo(BaseModel):
    """The content of `model.json`."""

    format_version: int = FORMAT_VERSION
    cxrfair_version: str = cxrfair.__version__
    kind: Literal["network", "head"] = "network"
    blueprint: Blueprint
    precision: Literal["auto", "float32"] = "auto"
    findings: list[str] = []
    thresholds: dict[str, float | None] = {}
    operating_points: list[float] | None = None
    """TorchXRayVision's rescaling: the probability, per finding, that becomes a score of 0.5."""
    classifier: dict[str, Any] | None = None
    """A head's classifier: its `name` and `settings`. None for the backbone's own last layer."""
    trained_on: list[SeenPatients] = []
    synthetic: bool = False
    method: str = ""
    stored_as: str | None = None
    """The name of its training in the results' `stored/` folder."""
    details: dict[str, Any] = {}
    """Settings and measurements, for the model card."""
    checksums: dict[str, str] = {}
    """The SHA-256 of each other file that decides its scores. Version 0.2 stored none."""

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        if self.operating_points and len(self.operating_points) != len(self.findings):
            raise ValueError("operating_points needs one number for each finding")
        if len(set(self.findings)) < len(self.findings):
            raise ValueError("a finding is listed twice")
        if self.classifier is not None and not (
            isinstance(self.classifier.get("name"), str)
            and isinstance(self.classifier.get("settings"), dict)
        ):
            raise ValueError("classifier needs a name and settings")
        return self

    @property
    def seen_populations(self) -> list[str]:
        """The datasets of which it may have seen any patient."""
        return [each.population for each in self.trained_on if each.split is None]


def write_arrays(arrays: Mapping[str, np.ndarray], path: Path) -> None:
    contiguous = {name: np.asarray(each, order="C") for name, each in arrays.items()}
    path.write_bytes(save(contiguous, {"format_version": str(FORMAT_VERSION)}))


def read_arrays(path: Path) -> Arrays:
    try:
        return load(path.read_bytes())
    except SafetensorError as error:
        raise UserError(f"{path} is damaged ({error}). Copy it again, or delete it.") from None


def write_model(
    folder: Path, info: ModelInfo, arrays: Mapping[str, np.ndarray], seen: np.ndarray | None = None
) -> None:
    """A head's backbone must be in `folder` already, so that the checksums cover it."""
    folder.mkdir(exist_ok=True)
    write_arrays(arrays, folder / WEIGHTS_FILE)
    if seen is not None:
        write_arrays({"hashes": np.asarray(seen, np.uint64)}, folder / SEEN_FILE)
    checksums = {
        name: sha256_of(folder / name) for name in _CHECKED_FILES if (folder / name).exists()
    }
    info = info.model_copy(update={"checksums": checksums, "format_version": FORMAT_VERSION})
    (folder / INFO_FILE).write_text(info.model_dump_json(indent=2) + "\n", encoding="utf-8")
    (folder / CARD_FILE).write_text(_model_card(info), encoding="utf-8")


def read_info(folder: Path) -> ModelInfo:
    path = folder / INFO_FILE
    if not path.is_file():
        raise UserError(f"{folder} has no {INFO_FILE}. Name a run's `model` folder.")
    try:
        stored = json.loads(path.read_bytes())
    except ValueError as error:
        raise damaged(path, error) from None
    if isinstance(stored, dict) and isinstance(stored.get("format_version"), int):
        check_version(stored, path)
    try:
        return ModelInfo.model_validate(stored)
    except ValidationError as error:
        raise damaged(path, explain(error)) from None


def read_weights(folder: Path) -> Arrays:
    """A model's arrays, if they and its backbone are the ones that it was saved with."""
    checksums = read_info(folder).checksums
    for name in _CHECKED_FILES:
        path = folder / name
        if (name in checksums or name == WEIGHTS_FILE) and not path.is_file():
            raise damaged(folder, f"it has no {name}")
        if name in checksums and sha256_of(path) != checksums[name]:
            raise damaged(folder, f"{name} is not the file that the model was saved with")
    arrays = read_arrays(folder / WEIGHTS_FILE)
    if broken := [name for name, each in arrays.items() if not np.isfinite(each).all()]:
        raise damaged(folder, f"its weights are not all finite, as in {broken[0]}")
    return arrays


def read_seen(folder: Path) -> np.ndarray | None:
    """Digests of the pictures that a model learnt from, if it recorded them."""
    return read_arrays(folder / SEEN_FILE)["hashes"] if (folder / SEEN_FILE).is_file() else None


def damaged(path: Path, reason: object) -> UserError:
    return UserError(f"{path} is damaged ({str(reason).rstrip('.')}). Copy the whole model again.")


def _model_card(info: ModelInfo) -> str:
    facts = {
        "network": info.blueprint.architecture,
        "method": info.method,
        "trained_on": sorted({each.population for each in info.trained_on}),
        **({"classifier": info.classifier} if info.classifier else {}),
        "findings": info.findings,
        "thresholds": info.thresholds,
        **info.details,
    }
    paragraphs = ["# Model card"]
    if info.synthetic:
        paragraphs.append("**Trained on synthetic images. It says nothing about real patients.**")
    if info.classifier and info.classifier["name"] == "knn":
        paragraphs.append(
            "**It holds the embeddings and labels of its training images. Treat it as patient "
            "data.**"
        )
    paragraphs += [
        "A research model for frontal chest X-rays. It is not a medical device. Its accuracy and "
        "fairness were measured only on the study's test patients, in that study's report: "
        "check them on your own with `cxrfair audit`.",
        f"{_how_to_score(info.blueprint)} A score at or above a finding's threshold is positive. "
        "Thresholds maximise Youden's J on the validation patients.",
        # Indented, so that users' names for things are shown as they are.
        "    " + json.dumps(facts, indent=2, ensure_ascii=False).replace("\n", "\n    "),
    ]
    return "\n\n".join(paragraphs) + "\n"


def _how_to_score(blueprint: Blueprint) -> str:
    if blueprint.architecture == EMBEDDINGS:
        return (
            "It was fitted to a table of embeddings, and scores only embeddings made in the same "
            "way: `cxrfair.load_model(THIS_FOLDER).score_embeddings(array)`."
        )
    text = (
        "Score images with `cxrfair predict THIS_FOLDER IMAGES... --out scores.csv`. Each is made "
        f"grey, cropped to its central square and resized to {blueprint.image_size} pixels."
    )
    if zoom := blueprint.zoom:
        text += f" The network resizes that to {zoom.resize}, and sees the middle {zoom.crop}."
    return text
