"""A training is repeated exactly when its numbers could change."""

import shutil

import numpy as np
import pytest

from cxrfair.data.store import ImageStore
from tests.studies import SMALL, flipping, in_test, weights_of

OWN_CLASS = """
from cxrfair.training.methods.base import Method

class Own(Method):
    def __init__(self, training, feature_count):
        super().__init__(training, feature_count)
        self.keep("weight", 1 + training.table["age"] / 100)

    def loss(self, batch):
        return (self.weight[batch.index, None] * batch.cross_entropy()).mean()
"""


def first_training_row(table):
    return table.index == (table["split"] == "train").idxmax()


def without_race(table):
    table["race"] = np.nan


def swap_sexes(table):
    table["sex"] = table["sex"].to_numpy()[::-1]


def rename_patients(table):
    table["patient_id"] = "other-" + table["patient_id"]


@pytest.mark.parametrize("name", ["erm", "slope", "groupdro", "ours"])
@pytest.mark.parametrize("edit", [None, without_race, rename_patients, flipping(in_test)])
def test_what_a_training_does_not_read_does_not_repeat_it(study, tmp_path, steps, name, edit):
    before = weights_of(study.train(tmp_path, name))
    steps["left"] = 0
    assert weights_of(study.train(tmp_path, name, edit=edit)) == before


def test_adding_race_repeats_only_the_retraining_that_reads_it(study, tmp_path, steps):
    for name in ("plain", "active", "weighted"):
        study.retrain(tmp_path, name, edit=without_race)
    steps["left"] = 0
    study.retrain(tmp_path, "plain")
    assert "validation_gap_race" in (study.retrain(tmp_path, "active") / "history.csv").read_text()
    with pytest.raises(steps["killed"]):
        study.retrain(tmp_path, "weighted")


def test_a_moved_checkpoint_and_a_renamed_method_repeat_nothing(study, tmp_path, steps):
    def run(checkpoint, name, **settings):
        network = SMALL | {"checkpoint": str(checkpoint)}
        return weights_of(study.own(tmp_path, name, training={"network": network}, **settings))

    before = run(study.backbone, "groupdro")
    steps["left"] = 0
    moved = shutil.copytree(study.backbone, tmp_path / "moved")
    assert run(moved, "mine", method_settings={"mine": {"class": "groupdro"}}) == before


def test_a_setting_that_is_edited_and_edited_back_finds_its_model(study, tmp_path, steps):
    before = weights_of(study.own(tmp_path))
    steps["left"] = 3
    with pytest.raises(steps["killed"]):
        study.own(tmp_path, training={"epochs": 30})
    assert weights_of(study.own(tmp_path)) == before


@pytest.mark.parametrize(
    "change",
    [
        {"edit": flipping(first_training_row)},
        {"edit": swap_sexes},
        {"seeds": [1]},
        {"attributes": ["view"]},
        {"training": {"augmentation": {"flip": False}}},
        {"method_settings": {"groupdro": {"step_size": 0.5}}},
        "pixels",
        "version",
    ],
    ids=["label", "attribute", "seed", "focus", "training", "method", "pixels", "version"],
)
def test_whatever_decides_the_weights_trains_again(study, tmp_path, steps, monkeypatch, change):
    study.own(tmp_path, "groupdro")
    if change == "pixels":
        hashes = ImageStore.hashes
        monkeypatch.setattr(ImageStore, "hashes", lambda *given: np.roll(hashes(*given), 1))
    elif change == "version":
        monkeypatch.setattr("cxrfair.studies.training.TRAINING_VERSION", 0)
    steps["left"] = 0
    with pytest.raises(steps["killed"]):
        study.own(tmp_path, "groupdro", **({} if isinstance(change, str) else change))


@pytest.mark.parametrize(("reads", "repeats"), [(None, True), (["age"], False)])
def test_a_users_class_is_named_by_the_columns_that_it_reads(
    study, tmp_path, steps, reads, repeats
):
    (tmp_path / "own.py").write_text(OWN_CLASS)
    entries = {"own": {"class": f"{tmp_path}/own.py:Own", "reads": reads}}
    study.own(tmp_path, "own", method_settings=entries, edit=without_race)
    steps["taken"] = 0
    study.own(tmp_path, "own", method_settings=entries)
    assert bool(steps["taken"]) == repeats


def test_a_users_class_cannot_read_a_column_that_it_did_not_list(study, tmp_path):
    (tmp_path / "own.py").write_text(OWN_CLASS)
    entries = {"own": {"class": f"{tmp_path}/own.py:Own", "reads": []}}
    with pytest.raises(KeyError, match="age"):
        study.own(tmp_path, "own", method_settings=entries)


@pytest.mark.parametrize("frozen", [False, True], ids=["fine-tuned", "frozen"])
@pytest.mark.parametrize("trains_on", [False, True], ids=["finish", "loss"])
def test_a_users_class_starts_from_a_finished_model(study, tmp_path, steps, frozen, trains_on):
    source = "from cxrfair.training.methods.base import Method\nclass Own(Method):\n"
    source += (
        "    def loss(self, batch): return 0 * batch.logits.sum()" if trains_on else "    pass"
    )
    (tmp_path / "own.py").write_text(source)
    training = {"weight_decay": 0, **(study.frozen if frozen else {})}
    start = study.own(tmp_path, "groupdro", training=training)
    steps["taken"] = 0
    entries = {"own": {"class": f"{tmp_path}/own.py:Own", "starts_from": "groupdro"}}
    run = study.own(tmp_path, "own", method_settings=entries, training=training)
    assert bool(steps["taken"]) == trains_on
    # Batch normalisation moves with every step, even of no gradient.
    assert (weights_of(run) == weights_of(start)) == (frozen or not trains_on)


def test_a_users_class_trains_its_only_epoch_itself(study, tmp_path):
    (tmp_path / "own.py").write_text(OWN_CLASS)
    entries = {"own": {"class": f"{tmp_path}/own.py:Own"}}
    erm, own = (
        study.own(tmp_path, name, method_settings=entries, training={"epochs": 1})
        for name in ("erm", "own")
    )
    assert weights_of(own) != weights_of(erm)
