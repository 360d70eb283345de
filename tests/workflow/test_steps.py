import json
import os

import pytest

from cxrfair.config.methods import Component
from cxrfair.config.training import ComputeSettings
from cxrfair.workflow import digest, job
from cxrfair.workflow.steps import Steps


@pytest.fixture
def recipe(tmp_path, monkeypatch):
    """The recipe of a step that uses a user's class, as a fresh process would compute it."""
    monkeypatch.setattr(os, "environ", dict(os.environ))
    (tmp_path / "mine.py").write_text("from helper import VALUE\nclass Mine: ...\n")
    candidates = [Component(reference=f"{tmp_path}/mine.py:Mine")]

    def recipe(helper, is_main_process=True):
        (tmp_path / "helper.py").write_text(helper)
        digest.code_digest.cache_clear()
        digest._parse.cache_clear()
        step = Steps("python", tmp_path, ComputeSettings(), is_main_process)
        return step("heads.fitting:fit_head", {"head": {"candidates": candidates}})["recipe"](None)

    return recipe


def test_a_users_class_and_its_neighbours_are_part_of_the_recipe(recipe):
    first = recipe("VALUE = 0")
    assert recipe('"""Reworded."""\n\nVALUE = (0)  # And laid out anew.') == first
    assert (
        len({first, *map(recipe, ["VALUE = 1", "VALUE = False", "VALUE = None", "VALUE = ''"])})
        == 5
    )


def test_a_cluster_job_refuses_code_that_was_edited_while_it_queued(recipe):
    at_launch = recipe("VALUE = 0")
    on_the_node = recipe("VALUE = 1", is_main_process=False)
    assert on_the_node == at_launch
    with pytest.raises(SystemExit, match="edited during this run"):
        job.run("1", json.dumps({}), on_the_node)
