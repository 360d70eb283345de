import re
import shutil
from pathlib import Path

import pandas as pd
import pytest
import torch
import yaml
from typer.testing import CliRunner

import cxrfair
from cxrfair.cli import app
from cxrfair.config.splits import Division, SplitSettings
from cxrfair.core.errors import UserError
from cxrfair.data.splits import assign_splits
from cxrfair.data.store import pixel_hash
from cxrfair.studies.seen import short_hashes
from cxrfair.training.model_folder import Blueprint, ModelInfo
from cxrfair.training.network import Network, save_network
from cxrfair.workflow.progress.wording import rough_size
from tests import trees

CONFIG = {
    "name": "mine",
    "datasets": {"nih": {"reader": "nih"}},
    "split": {"validation_fraction": 0.3},
    "compute": {"threads": 1},
    "age_study": {
        "tasks": [{"dataset": "nih", "target": "Edema"}],
        "gammas": [0, 1],
        "methods": ["erm", "slope"],
        "seeds": [0, 1, 2],
        "training": {"network": {"architecture": "small", "image_size": 128}},
    },
}


@pytest.fixture
def truth(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("cxrfair.workflow.pace._CPU_PIXELS", 1)  # Two images are enough here.
    Path("mine.yaml").write_text(yaml.safe_dump(CONFIG))
    return trees.nih(Path("elsewhere/nih"), 40)


def check(*overrides):
    arguments = ["check", "--configfile", "mine.yaml", "--config", "data_dir=elsewhere", *overrides]
    return CliRunner().invoke(app, arguments, catch_exceptions=False).output


def test_check_describes_the_run_and_writes_only_its_contact_sheet(truth):
    output = check()
    assert re.search(r"kept +80 +40\n", output)
    assert f"Edema {truth['Edema_label'].mean():.1%}" in output
    assert "No race is recorded" in output
    assert "of which 12 train" in output
    assert f"image stores {80 * 128**2 / 1e6:.0f} MB" in output
    assert re.search(r"machine's cores: about [\d.]+ \w+ \(.*training \d", output)
    assert re.search(r"split 0, gamma 1: with Edema +\d+ +\d+ +\d+", output)
    assert "CPU" in output
    assert {path.name for path in Path("results").rglob("*.*")} == {"contact_sheet.png"}


def test_finishing_the_slope_methods_model_counts_as_no_training(truth):
    assert "of which 12 train" in check("age_study={methods: [erm, slope, ours]}")


def test_check_stops_at_a_broken_download(truth):
    for path in truth["path"][:8]:
        path.write_text("<html>")
    with pytest.raises(UserError, match="10% of these images"):
        check()


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("data_dir=nowhere", "Cannot find the folder nowhere/nih.*nihcc"),
        ("cohort={min_ag: 3}", "Did you mean 'min_age'"),
        ("age_study={tasks: [{dataset: nih, target: Oedema}]}", "Did you mean 'Edema'"),
        ("split={test_fraction: 0.0001}", "'nih'.* test set is empty"),
        (
            "split={validation_fraction: 0.04}",
            "validation set .*(only one value of Edema|is empty)",
        ),
        ("statistics={adjust_for: race}", "records no race"),
        ("study={tasks: [{dataset: nih, target: Edema}], attributes: [site]}", "column 'site'"),
        ("age_study={training: {network: {architecture: resnet81}}}", "'resnet81'. Did"),
    ],
)
def test_check_stops_where_the_run_would(truth, override, message):
    with pytest.raises(UserError, match=message):
        check(override)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("class Mine(:", "line 1, is not valid Python"),
        ("class Mien: ...", "Did you mean 'Mien'"),
        ("class Mine:\n def __init__(self, training, count): ...", "do not fit.*'power'"),
    ],
)
def test_check_loads_a_users_class(truth, source, message):
    Path("own.py").write_text(source)
    with pytest.raises(UserError, match=message):
        check(
            "age_study={methods: [own], method_settings: {own: {class: 'own.py:Mine', power: 2}}}"
        )


@pytest.mark.parametrize("part", ["validation", "test"])
def test_check_refuses_a_finding_with_no_case_in_a_part(truth, part):
    table = pd.read_csv(entries := next(Path("elsewhere/nih").glob("Data_Entry*")), dtype=str)
    patients = pd.DataFrame({"patient_id": table["Patient ID"].str.lstrip("0")})
    division = Division(settings=SplitSettings(validation_fraction=0.3), seed=0)
    table.loc[assign_splits(patients, division) == part, "Finding Labels"] = "No Finding"
    table.to_csv(entries, index=False)
    with pytest.raises(UserError, match=f"{part} set of nih-edema.* only one value of Edema"):
        check()


def test_check_counts_the_cases_of_each_studied_group(truth):
    output = check(
        "study={tasks: [{dataset: nih, target: Edema}], attributes: [sex], folds: 2, "
        "training: {network: {architecture: small}}}"
    )
    cases = truth[truth["Edema_label"] == 1].groupby("sex")["patient_id"].nunique()
    assert f"by sex: Female {cases['Female']}, Male {cases['Male']}\n  Warning: that gap" in output
    assert "Warning: a validation set has only" in output


def test_check_refuses_a_checkpoint_that_does_not_fit(truth):
    torch.save({"fc.weight": torch.zeros(2, 2)}, "other.pt")
    with pytest.raises(UserError, match=r"other\.pt"):
        check("age_study={training: {network: {architecture: resnet18, checkpoint: other.pt}}}")


def test_check_refuses_a_backbone_that_has_seen_test_pictures(truth):
    blueprint = Blueprint(architecture="small", image_size=16)
    seen = short_hashes(pixel_hash(cxrfair.load_image(path, 16)) for path in truth["path"])
    save_network(Network(blueprint, 0), ModelInfo(blueprint=blueprint), Path("model"), seen)
    with pytest.raises(UserError, match="learnt from images that are now in the test set"):
        check("age_study={training: {network: {image_size: 16, checkpoint: model}}}")


def test_check_refuses_one_dataset_under_two_names(truth):
    shutil.copytree("elsewhere/nih", "elsewhere/copy")
    study = (
        "study={tasks: [{dataset: nih, target: Edema}], attributes: [sex], external_datasets: [b]}"
    )
    with pytest.raises(UserError, match="is a test image of 'b', and a training image of 'nih'"):
        check("datasets={b: {reader: nih, root: copy}}", study)


def test_the_disk_for_a_store_is_that_of_the_cohort(truth):
    output, kept = check("cohort={views: [PA]}"), (truth["view"] == "PA").sum()
    assert 0 < kept < 60
    assert f"image stores {rough_size(kept * 128**2)}" in output
