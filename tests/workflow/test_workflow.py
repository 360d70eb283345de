"""The whole workflow on config/test.yaml, and exactly what each change runs again."""

import re
import shutil
from contextlib import contextmanager

import pandas as pd
import pytest
import yaml

from tests.projects import Project

EXPENSIVE = {
    "manifest",
    "pack_images",
    "warmup",
    "age_train",
    "train_backbone",
    "retrain",
    "embed",
    "fit_head",
}
TABLES = ["age_separation", "age_ablation", "cohort_flow", "comparisons", "label_distribution"]
TABLES += ["probes", "shap_direction", "radiologists", "operating_point"]
FIGURES = ["age_difficulty", "age_shift", "auc_vs_sep10", "age_frontier", "embeddings"]
FIGURES += [
    f"gaps_{x}" for x in ("xgboost", "heads", "backbones", "full_model", "combined", "id_ood")
]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("a user's folder"))
    project.first_output = project.run()
    return project


def expensive(jobs):
    return {rule: count for rule, count in jobs.items() if rule in EXPENSIVE}


@contextmanager
def edited(path, addition):
    original = path.read_text()
    path.write_text(original + addition)
    try:
        yield
    finally:
        path.write_text(original)


def test_every_rule_runs(project):
    sources = [project.root / "Snakefile", *project.root.glob("workflow/rules/*.smk")]
    rules = {
        name
        for path in sources
        for name in re.findall(r"^\s*rule (\w+):", path.read_text(), re.MULTILINE)
    }
    ran = set(re.findall(r"\(Rule: (\w+)\)", project.first_output))
    # Published weights would need a download; tests/training/test_weights.py covers that step.
    assert rules - ran == {"age_study", "head_study", "figures", "fetch_weights"}


def test_every_table_and_figure_is_made_and_marked_synthetic(project):
    for name in TABLES:
        assert pd.read_csv(project.results / f"tables/{name}.csv")["synthetic"].all()
        for suffix in ("md", "tex"):
            assert "Synthetic" in (project.results / f"tables/{name}.{suffix}").read_text()
    for name in FIGURES:
        assert (project.results / f"figures/{name}.png").read_bytes().startswith(b"\x89PNG")
        assert (project.results / f"figures/{name}.pdf").read_bytes().startswith(b"%PDF")


def test_run_tables_have_their_documented_columns(project):
    ages, heads = (
        pd.read_csv(project.results / f"tables/{name}_runs.csv") for name in ("age", "head")
    )
    assert (
        ",".join(ages.columns[:10])
        == "dataset,target,split_seed,gamma,method,seed,auc,s_pos,s_neg,delta_sep10"
    )
    assert (
        ",".join(heads.columns[:9])
        == "backbone,method,seed,test_dataset,finding,auprc,gap_sex,gap_age,gap_race"
    )
    assert set(heads["test_dataset"]) == {"site_a", "site_b"}


def test_a_second_run_does_nothing_even_after_a_checkout(project):
    for path in [*project.root.glob("src/**/*.py"), *project.root.glob("workflow/**/*.*")]:
        path.touch()
    with edited(project.root / "src/cxrfair/training/trainer.py", "# Only a comment.\n"):
        assert not project.planned(compute={"threads": 2, "checkpoint_seconds": 5})


@pytest.mark.parametrize(
    ("changes", "jobs"),
    [
        ({"seeds": [0, 1]}, {"warmup": 1, "age_train": 4}),
        ({"gammas": [4, 8]}, {"warmup": 1, "age_train": 4}),
        ({"methods": ["erm", "slope", "jtt"]}, {"age_train": 1}),
        ({"method_settings": {"ours": {"strength": 2}}}, {"age_train": 1}),
        ({"method_settings": {"slope": {"label": "Theirs"}}}, {}),
        ({"training": {"epochs": 4}}, {"age_train": 4}),
    ],
    ids=["seed", "gamma", "method", "lambda", "label", "epochs"],
)
def test_a_change_to_the_age_study_runs_only_its_own_jobs(project, changes, jobs):
    planned = project.planned(age_study=changes)
    assert expensive(planned) == jobs
    assert planned["age_tables"] == 1


def test_a_new_head_setting_refits_only_the_heads_that_use_it(project):
    planned = project.planned(head_study={"head_settings": {"xgboost": {"max_depth": 3}}})
    assert expensive(planned) == {"fit_head": 4}


def test_a_new_age_group_retrains_only_what_learns_from_groups(project):
    planned = project.planned(statistics={"old_age": 65})
    assert expensive(planned) == {"retrain": 1, "fit_head": 7}


def test_a_new_filter_repacks_nothing(project):
    planned = project.planned(cohort={"min_age": 30})
    assert planned["age_train"] == 4
    assert not planned["pack_images"]


@pytest.mark.parametrize(
    ("module", "jobs"),
    [
        ("training/methods/ours.py", {"age_train": 1}),
        ("reporting/style.py", {}),
        ("fairness/resampling.py", {}),
        ("studies/scoring.py", {}),
    ],
)
def test_edited_code_redoes_what_uses_it(project, module, jobs):
    with edited(project.root / "src/cxrfair" / module, "EDITED = True\n"):
        planned = project.planned()
    assert planned
    assert expensive(planned) == jobs


def test_figures_are_redrawn_from_the_summaries_alone(project, tmp_path):
    laptop = Project(tmp_path)
    shutil.copytree(project.results / "summaries", laptop.results / "summaries")
    config = yaml.safe_load((tmp_path / "config/test.yaml").read_text())
    config["datasets"]["site_a"] = {"reader": "nih", "root": "left on the cluster"}
    (tmp_path / "config/test.yaml").write_text(yaml.safe_dump(config))
    assert not EXPENSIVE & set(re.findall(r"\(Rule: (\w+)\)", laptop.run("figures")))
    for path in [*project.results.glob("figures/*"), *project.results.glob("tables/*")]:
        assert (
            laptop.results / path.relative_to(project.results)
        ).read_bytes() == path.read_bytes()


def test_a_step_can_be_given_more_than_a_command_line_holds(project):
    label = "'$(x)` " * 8_000  # Three runs carry it, which makes over 128 kB.
    changes = {"age_study": {"method_settings": {"erm": {"label": label}}}}
    summary = next(project.results.glob("summaries/age/*/metrics.parquet"))
    project.run("--", str(summary.relative_to(project.root)), changes=changes)
    assert label in set(pd.read_parquet(summary)["label"])


def test_a_misspelt_method_stops_the_run_without_a_traceback(project):
    output = project.run(changes={"age_study": {"methods": ["slop"]}}, succeeds=False)
    assert "Did you mean 'slope'?" in output
    assert "Traceback" not in output
