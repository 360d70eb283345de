from pathlib import Path

import pytest

SHARED = Path(__file__).parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    """Reference values and real images that are kept beside the checkout, not in it."""
    if not SHARED.is_dir():
        pytest.skip("needs the reference values and real images in ../shared")
    return SHARED


@pytest.fixture(scope="session")
def study(tmp_path_factory):
    """A tiny synthetic dataset that is packed, split and warmed up."""
    from tests.studies import Study

    return Study(tmp_path_factory.mktemp("study"))
