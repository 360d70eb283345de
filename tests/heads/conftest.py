import pytest

from cxrfair.heads.embedding import embed
from cxrfair.heads.reduction import write_reduction
from tests.studies import CPU


@pytest.fixture(scope="session")
def embedded(study, tmp_path_factory):
    """The files that a head is fitted from."""
    root = tmp_path_factory.mktemp("embedded")
    files = {"splits": study.head_splits, "embeddings": root / "embeddings.safetensors"}
    backbone = study.retrain(root / "plain") / "model"
    embed(
        **files,
        index=study.index,
        backbone=backbone,
        test_only=False,
        precision="auto",
        compute=CPU,
        recipe="",
    )
    write_reduction(**files, explained_variance=0.95, reduction=root / "pca.safetensors")
    return {**files, "backbone": backbone, "reduction": root / "pca.safetensors"}
