"""docs/extending.md, run as it is written."""

import re
import subprocess
import sys

import pytest

from tests.tutorial import PAGE, save_examples, write_registry


@pytest.fixture
def folder(tmp_path):
    save_examples(tmp_path)
    return tmp_path


def test_a_users_method_head_and_reader_reach_the_tables(folder):
    root, truth = folder / "data/registry", write_registry(folder)

    def run(*extra):
        (command,) = re.findall(r"^cxrfair (run .*)$", PAGE, re.MULTILINE)
        start = [sys.executable, "-c", "from cxrfair.cli import main; main()"]
        done = subprocess.run(
            [*start, *command.split(), *extra], cwd=folder, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr[-4000:]
        return re.findall(r"^(?:local)?rule (\w+):$", done.stdout + done.stderr, re.MULTILINE)

    run()
    results = folder / "results/mine"
    for name, label in {
        "age_separation": "Rare ages + Nearest mean",
        "head_gaps": "Nearest mean",
        "comparisons": "Rare ages",
    }.items():
        assert label in (results / f"tables/{name}.md").read_text()
    assert "Rare ages" in (results / "report.html").read_text()
    assert "mean_logit" in next(results.glob("age/**/rare_ages/seed0/history.csv")).read_text()
    assert not run("--dry-run")

    with (folder / "my_method.py").open("a") as file:
        file.write("EDITED = True\n")
    assert [rule for rule in run("--dry-run") if rule in ("warmup", "age_train")] == ["age_train"]

    truth["path"][0].write_bytes(truth["path"][1].read_bytes())
    assert {"pack_images", "warmup"} <= set(run("--dry-run"))

    (root / "registry.json").write_text(
        (root / "registry.json").read_text().replace("1.0", "0.0", 1)
    )
    assert run("--dry-run").count("manifest") == 1


def test_the_penalty_in_a_users_own_loop_lowers_age_dependence(folder):
    printed = subprocess.check_output([sys.executable, "my_loop.py"], cwd=folder, text=True).split()
    assert float(printed[-1]) < 0.5 * float(printed[0])
