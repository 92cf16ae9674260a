"""Stops libraries from downloading compiled kernels from the Hub and running them, which is remote code.

bitsandbytes tries that as it is imported on a CPU with AVX512-BF16, and some of transformers' models as they are built
on CUDA. Neither has a setting for it, and each carries on without the kernel.
"""

import logging
from typing import Any, NoReturn

import kernels
from transformers.integrations import hub_kernels


def forbid() -> None:
    """Blocks Hub kernels for the whole process, since bitsandbytes is imported lazily from several places."""
    kernels.get_kernel = hub_kernels.get_kernel_hub = _refuse
    logging.getLogger("bitsandbytes.backends.cpu.ops").setLevel(logging.ERROR)  # it would advise installing `kernels`


def _refuse(repo_id: str, *details: Any, **options: Any) -> NoReturn:
    raise FileNotFoundError(f"specviz runs no kernel from the Hub ({repo_id})")
