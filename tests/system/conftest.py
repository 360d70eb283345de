import pytest

from cxrfair.workflow.location import PIPELINE


@pytest.fixture
def use_conda():
    """The environments take minutes to build, so they are kept between checks."""
    return ["--use-conda", "--conda-prefix", str(PIPELINE / ".snakemake/conda")]
