"""The steps that fit on embeddings: any head, and the projection before an adversarial one."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from cxrfair.config.head_study import Compression, ProjectionSettings
from cxrfair.config.heads import ORIGINAL, Head
from cxrfair.core import plugins
from cxrfair.core.columns import TRAIN, VALIDATION
from cxrfair.core.files import atomic, write_text
from cxrfair.core.notes import Cost, History
from cxrfair.core.storage import Storage, content_name
from cxrfair.data.samples import Samples
from cxrfair.heads.fitting import Fitter
from cxrfair.heads.head_folder import describe, last_layer, own_head, save_head
from cxrfair.heads.reduction import Reduction, fit_reduction, standardisation
from cxrfair.heads.remembered import remembered
from cxrfair.studies.inputs import Opened, open_embeddings
from cxrfair.studies.jobs import HeadJob
from cxrfair.studies.models import describe_model
from cxrfair.studies.predictions import predict, write_predictions
from cxrfair.studies.seen import seen_after_fitting
from cxrfair.training.model_folder import Arrays, read_arrays, write_arrays


def fit_head(
    *,
    splits: Sequence[Path],
    embeddings: Sequence[Path],
    backbone: Path | None = None,
    chosen: Path | None = None,
    projection: Path | None = None,
    augmented: Path | None = None,
    job: HeadJob,
    model: Path,
    history: Path,
    predictions: Path,
    by_dataset: Path,
    threads: int,
    storage: Storage,
) -> None:
    """Fit on the first of `splits`, and score it and the others."""
    pairs = zip(splits, embeddings, strict=True)
    datasets = [open_embeddings(*files, job.focus, chosen) for files in pairs]
    data, seen = datasets[0], seen_after_fitting(datasets, backbone)
    findings = data.images.findings
    if job.head:
        extras = [read_arrays(path) if path else {} for path in (projection, augmented)]
        fitter, reduce, curve = _fit(job.head, job, data, *extras, threads=threads, storage=storage)
        cost = Cost(
            seconds=curve[-1]["seconds"],
            parameters=fitter.classifier.parameters(),
            training_images=fitter.images,
            dimensions=fitter.validation.inputs.shape[1],
            device="CPU",
        )
        info = describe_model(job.head.name, data, backbone, cost)
        info.classifier = describe(fitter.chosen)
        info.details |= {"mitigation": job.head.mitigation, "seed": job.seed}
        arrays = {**reduce.arrays(), **fitter.classifier.arrays}
    else:
        assert backbone
        cost = Cost(seconds=0, parameters=sum(each.size for each in last_layer(backbone, findings)))
        info, arrays = describe_model(ORIGINAL, None, backbone, cost), {}
        curve, its_own = [{"seconds": 0.0}], own_head(backbone, findings)

    def score(images: Samples) -> tuple[np.ndarray, np.ndarray]:
        scores = fitter.scores(_reduced(images, reduce)) if job.head else its_own(images.inputs)
        return scores, images.inputs if job.focus.probed else images.inputs[:, :0]

    tables = predict(datasets, score, cost, info.seen_populations)
    info.kind, info.precision = "head", job.precision
    info.findings, info.thresholds = findings, tables[0][1].thresholds
    save_head(model, info, backbone, arrays, seen)
    write_text(pd.DataFrame(curve).to_csv(index=False), history)
    write_predictions(tables, predictions, by_dataset)


def principal_components(training: Samples, pca: Compression, storage: Storage) -> Reduction:
    """All heads on one embedding share them."""

    def fit() -> Arrays:
        return fit_reduction(training.inputs, pca.variance, pca.least).arrays()

    name = content_name(features=training.inputs, pca=pca)
    return Reduction.of(remembered(storage, "reductions", name, fit)[0])


def _fit(
    head: Head,
    job: HeadJob,
    data: Opened,
    projection: Arrays,
    augmented: Arrays,
    *,
    threads: int,
    storage: Storage,
) -> tuple[Fitter, Reduction, History]:
    training = data.images.split(TRAIN)
    if not head.reduce:
        reduce = standardisation(training.inputs)
    elif projection:
        reduce = Reduction.of(projection)
    else:
        reduce = principal_components(training, job.pca, storage)
    name = content_name(of=[training.inputs, augmented.get("features")], by=reduce.arrays())
    training = _reduced(training, reduce)
    if augmented:
        copies = training.subset(augmented["rows"])
        table = pd.concat([training.table, copies.table], ignore_index=True)
        features = np.concatenate([training.inputs, reduce(augmented["features"])])
        training = replace(training, table=table).with_inputs(features)
    plugins.load(head.candidates[0].reference)  # Importing a library is not fitting time.
    validation = _reduced(data.images.split(VALIDATION), reduce)
    columns = [each.name for each in data.notes.attributes]
    fitter = Fitter(head, validation, name, columns, job.seed, threads, storage)
    if job.active_learning:
        return fitter, reduce, fitter.fit_actively(training, job.active_learning)
    (row,) = fitter.fit_once(training)
    row["seconds"] += sum(float(each.get("seconds", 0)) for each in (projection, augmented))
    return fitter, reduce, [row]


def _reduced(images: Samples, reduce: Reduction) -> Samples:
    return images.with_inputs(reduce(images.inputs))


def write_projection(
    *,
    splits: Path,
    embeddings: Path,
    chosen: Path | None = None,
    job: HeadJob,
    settings: ProjectionSettings,
    projection: Path,
    storage: Storage,
) -> None:
    """Store PCA and the projection as one reduction, which takes PCA's place before the head."""
    from cxrfair.heads.projection import fit_projection  # Only this step has PyTorch.

    training = open_embeddings(splits, embeddings, job.focus, chosen).images.split(TRAIN)
    pca = principal_components(training, job.pca, storage)

    def project() -> Arrays:
        matrix = fit_projection(_reduced(training, pca), settings, job.seed)
        return replace(pca, projection=pca.projection @ matrix).arrays()

    data = [training.inputs, training.labels, training.strata, pca.arrays()]
    name = content_name(data=data, settings=settings, seed=job.seed)
    arrays, seconds = remembered(storage, "reductions", name, project)
    with atomic(projection) as scratch:
        write_arrays({**arrays, "seconds": np.array(seconds)}, scratch)
