"""Choosing the hardware and the number format, and sharing GPUs between jobs."""

import ctypes
import os
import platform
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from filelock import FileLock, Timeout

from cxrfair.errors import UserError


@dataclass(frozen=True)
class Device:
    """Where a network runs, and the type that its convolutions compute in."""

    where: torch.device
    dtype: torch.dtype

    def autocast(self) -> torch.autocast:
        reduced = self.dtype != torch.float32
        return torch.autocast(self.where.type, self.dtype if reduced else None, enabled=reduced)

    def seed(self, *key: int) -> None:
        """Make dropout and the like a function of `key`, more cheaply than `manual_seed`."""
        seed = int(np.random.SeedSequence(key).generate_state(1)[0])
        torch.default_generator.manual_seed(seed)
        if self.where.type != "cpu":
            torch.get_device_module(self.where).manual_seed(seed)

    def __str__(self) -> str:
        on_cuda = self.where.type == "cuda"
        name = torch.cuda.get_device_name(self.where) if on_cuda else self.where.type.upper()
        return f"{name}, {str(self.dtype).removeprefix('torch.')}"


@contextmanager
def claim_device(
    kind: str = "auto", precision: str = "auto", *, exclusive: bool = True
) -> Iterator[Device]:
    """The best device there is. An `exclusive` GPU is this job's alone until the block ends."""
    available = {
        "cuda": torch.cuda.is_available(),
        "mps": torch.backends.mps.is_available(),
        "cpu": True,
    }
    if kind == "auto":
        kind = next(name for name, present in available.items() if present)
    if not available[kind]:
        raise UserError(f"PyTorch finds no {kind} device here. Set compute.device to auto.")
    with ExitStack() as held:
        where = torch.device(kind)
        if kind == "cuda":
            count = torch.cuda.device_count()
            names = [str(torch.cuda.get_device_properties(gpu).uuid) for gpu in range(count)]
            where = torch.device(kind, held.enter_context(first_free(names)) if exclusive else 0)
            torch.cuda.set_device(where)
            torch.backends.cudnn.benchmark = True
        elif kind == "cpu":
            _keep_freed_memory()
        yield Device(where, fastest_dtype(where) if precision == "auto" else torch.float32)


@contextmanager
def first_free(names: list[str]) -> Iterator[int]:
    """Wait for one of `names` that no other job of this user holds, and yield its position.

    Snakemake counts GPUs but assigns none. The system drops a lock when its process dies.
    """
    folder = Path(tempfile.gettempdir()) / f"cxrfair-gpus-{os.getuid()}"
    while True:
        for position, name in enumerate(names):
            try:
                held = FileLock(folder / f"{name}.lock").acquire(blocking=False)
            except Timeout:
                continue
            with held:
                yield position
            return
        time.sleep(1)


def _keep_freed_memory() -> None:
    """Stop glibc from returning each large tensor to the system, which would zero it again.

    That is two fifths of a DenseNet step on a CPU.
    """
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max = -1, -4  # From malloc.h.
        ctypes.CDLL(None).mallopt(trim_threshold, -1)
        ctypes.CDLL(None).mallopt(mmap_max, 0)


def fastest_dtype(where: torch.device) -> torch.dtype:
    """Emulated bfloat16 is slower than float32, so it counts only where it is native."""
    if where.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if native else torch.float16
    if where.type == "cpu" and torch.cpu._is_avx512_bf16_supported():
        return torch.bfloat16
    return torch.float32
