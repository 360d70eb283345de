"""`make check-install`: the package works away from its checkout, with and without PyTorch."""

import subprocess
import sys

import pytest

from cxrfair.workflow.location import PIPELINE

# The whole demo takes minutes, so it runs from one of the two.
RUNS = {"wheel": ("demo", []), "git": ("test", ["--configfile", "config/test.yaml"])}


def run(*command, cwd=None):
    return subprocess.run(command, cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout


def install(environment, requirement):
    if not environment.exists():
        run(sys.executable, "-m", "venv", environment)
    run(
        environment / "bin/pip",
        "install",
        "--quiet",
        "--constraint",
        PIPELINE / "envs/pins.txt",
        requirement,
    )
    return environment / "bin/cxrfair"


@pytest.mark.parametrize("source", RUNS)
def test_an_installed_cxrfair_audits_and_then_runs(tmp_path, source):
    if source == "wheel":
        run(sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, PIPELINE)
        url = next(tmp_path.glob("*.whl")).as_uri()
    else:
        url = PIPELINE.as_uri().replace("file://", "git+file://localhost")
    environment, folder = tmp_path / "environment", tmp_path / "empty"
    folder.mkdir()

    cxrfair = install(environment, f"cxrfair @ {url}")
    assert "torch" not in run(environment / "bin/pip", "freeze").replace(url, "")
    rows = [f"{n},{20 + n % 70},{'FM'[n % 2]},{n % 3 == 0:d},{n * 37 % 100}" for n in range(400)]
    (tmp_path / "scores.csv").write_text("\n".join(["patient_id,age,sex,label,score", *rows]))
    run(cxrfair, "audit", tmp_path / "scores.csv", "--out", tmp_path / "audit")
    assert (tmp_path / "audit/report.html").exists()

    install(environment, f"cxrfair[pipeline] @ {url}")
    name, config = RUNS[source]
    run(cxrfair, "run", *config, "--cores", "all", cwd=folder)
    results = folder / "results" / name
    assert "Synthetic" in (results / "report.html").read_text()
    model, images = (
        next(results.glob("heads/fitted/*/xgboost/seed0/model")),
        results / "datasets/site_b/images",
    )
    assert "Scored" in run(cxrfair, "predict", model, images, "--out", tmp_path / "predicted.csv")
