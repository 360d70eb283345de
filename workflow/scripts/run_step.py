"""Run one step of the workflow: run_step.py PACKAGE_FOLDER THREADS.

Standard input has two lines of JSON, from `cxrfair.workflow.steps`: its files, and its recipe.

cxrfair is loaded from its folder alone. Putting that folder's parent on the path could bring the
host's other packages into a conda environment, and hide one that the environment lacks.
"""

import sys
from importlib import import_module, util
from pathlib import Path


def main(package: str, threads: str) -> None:
    spec = util.spec_from_file_location("cxrfair", Path(package, "__init__.py"))
    assert spec and spec.loader
    sys.modules["cxrfair"] = util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["cxrfair"])
    import_module("cxrfair.workflow.job").run(threads, *sys.stdin.read().splitlines())


if __name__ == "__main__":
    main(*sys.argv[1:])
