import json
import re
import sys
from pathlib import Path

PROJECT = Path(workflow.basedir)
# A checkout runs its own code, whichever cxrfair is installed.
if (PROJECT / "src").is_dir():
    sys.path.insert(0, str(PROJECT / "src"))

from snakemake.settings.types import DeploymentMethod

from cxrfair.config.root import load_config
from cxrfair.core.errors import UserError
from cxrfair.workflow.execution import Execution
from cxrfair.workflow.plan import Plan
from cxrfair.workflow.resources import Hardware, for_embeddings, needs, train_environment
from cxrfair.workflow.same_name import keep_replaced_report
from cxrfair.workflow.set_aside import set_aside_old_results
from cxrfair.workflow.steps import RUN_STEP, RUN_STEP_ON_GPU, Steps, pinned_at_launch
from cxrfair.workflow.supervision import Supervisor

try:
    given = pinned_at_launch("config", json.dumps(config, default=str), workflow.is_main_process)
    CONFIG = load_config(json.loads(given))
    PLAN = Plan(CONFIG)
    HARDWARE = Hardware(CONFIG.compute)
    SUPERVISOR = Supervisor(workflow, PLAN, HARDWARE)
except UserError as error:
    raise WorkflowError(str(error)) from None

OUT = PLAN.root
RUN = f"{OUT}/{{run}}"
TRAIN_ENV = str(PROJECT / train_environment())
ANALYSIS_ENV = str(PROJECT / "envs/analysis.yaml")

# Each rule file adds what it makes for the reader.
TABLES = []
FIGURES = []

uses_conda = DeploymentMethod.CONDA in workflow.deployment_settings.deployment_method
step = Steps(
    python="python" if uses_conda else sys.executable,
    script=PROJECT / "workflow/scripts/run_step.py",
    results=CONFIG.results,
    compute=CONFIG.compute,
    is_main_process=workflow.is_main_process,
)
if workflow.is_main_process:
    Execution(workflow, PLAN, step.launch).take_over()


def one_of(names):
    """A wildcard's constraint. A rule makes only what the plan lists."""
    return "|".join(map(re.escape, names)) or "(?!)"


def run(wildcards):
    return PLAN.runs[wildcards.run]


def runs_with(job):
    """The runs whose job is of this type."""
    return one_of(folder for folder, each in PLAN.runs.items() if isinstance(each.job, job))


def model_of(backbone):
    return PLAN.path(backbone and backbone.model)


def file_in(part, name):
    """A file in the folder of a run or a warm-up, if there is one."""
    return PLAN.path(part and f"{part.folder}/{name}")


def table(name, study):
    """A typeset table's files. Its CSV is listed in `snakemake --report`."""
    csv, *typeset = PLAN.table(name)
    TABLES.extend([csv, *typeset])
    return [report(csv, category=study, labels={"table": name}), *typeset]


def figure(name, study):
    """A figure's files and captions. Its PNG is listed in `snakemake --report`."""
    pdf, png, *captions = PLAN.figure(name)
    FIGURES.extend([pdf, png, *captions])
    return [pdf, report(png, category=study, labels={"figure": name}), *captions]


wildcard_constraints:
    dataset="[^/]+",
    task="[^/]+",
    size=r"\d+",
