"""Loads the integer kernels into this process, and runs them on torch's threads.

They are compiled once, in a child process, and cached as an object file. So later starts do not import Numba, and a
compiler crash only causes a fallback.
"""

import ctypes
import functools
import hashlib
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata
from pathlib import Path

import numpy as np
import torch

from specviz.engine.paths.check import Mismatch
from specviz.engine.paths.cpu import layout
from specviz.host.disk_cache import DiskCache
from specviz.host.instruction_sets import InstructionSet
from specviz.record.events import Progress, Work

HERE = Path(__file__).parent
PACKAGE_PARENT = HERE.parents[3]
OMP_PAUSE_SOFT = 1


class Kernels:
    def __init__(self, instructions: InstructionSet, object_code: bytes) -> None:
        from llvmlite import binding

        self.instructions, self.digest = instructions, hashlib.sha256(object_code).hexdigest()
        binding.initialize_native_target()
        binding.initialize_native_asmprinter()
        machine = binding.Target.from_triple(binding.get_process_triple()).create_target_machine(jit=True)
        self._code = binding.create_mcjit_compiler(binding.parse_assembly(""), machine)  # owns the loaded code
        self._code.add_object_file(binding.ObjectFileRef.from_data(object_code))
        self._code.finalize_object()
        self._enter = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(self._code.get_function_address(layout.ENTRY))
        system = ctypes.CDLL("kernel32" if os.name == "nt" else None)
        self.give_way = ctypes.cast(
            system["SwitchToThread" if os.name == "nt" else "sched_yield"], ctypes.c_void_p
        ).value
        # Use torch's OpenMP threads: they spin for a while after each operation, and would compete with a second pool.
        self._openmp = getattr(system, "GOMP_parallel", None)

    def run(self, address: int, threads: int) -> None:
        """Runs the `layout.PASS` at `address`."""
        if threads == 1:
            self._enter(address)
        elif self._openmp:
            self._openmp(self._enter, ctypes.c_void_p(address), threads, 0)
        else:
            helpers = [_pool(os.getpid()).submit(self._enter, address) for _ in range(threads - 1)]
            try:
                self._enter(address)
            finally:  # even on Ctrl-C, wait before freeing memory that the other threads are reading
                for helper in helpers:
                    helper.result()


@functools.cache
def _pool(process: int) -> ThreadPoolExecutor:
    """A thread pool, cached by process id because a forked child inherits no threads."""
    return ThreadPoolExecutor(torch.get_num_threads())


def _end_openmp_threads() -> None:
    """Stops GNU OpenMP's threads before a fork, or the child would wait on them for ever. They restart on demand."""
    if pause := getattr(ctypes.CDLL(None), "omp_pause_resource_all", None):
        pause(OMP_PAUSE_SOFT)


if sys.platform == "linux":
    os.register_at_fork(before=_end_openmp_threads)


def load_kernels(instructions: InstructionSet) -> Work[Kernels]:
    sources = [HERE / "layout.py", *sorted(HERE.glob("native/*.py"))]
    digest = hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()
    key = ("kernels", instructions, digest, sys.platform, metadata.version("numba"), metadata.version("llvmlite"))
    cache = DiskCache()
    code = cache.read(key)
    if code is None:
        code = np.frombuffer((yield from compile_for(instructions)), np.uint8)
        list(cache.write(key, code))
    return Kernels(instructions, code.tobytes())


def compile_for(instructions: InstructionSet, *flags: str) -> Work[bytes]:
    command = [sys.executable, "-m", f"{__package__}.native", *flags]
    environment = os.environ | {"SPECVIZ_CPU_KERNELS": instructions.name}
    with subprocess.Popen(
        command, cwd=PACKAGE_PARENT, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as compiler:
        try:
            while True:
                try:
                    code, stderr = compiler.communicate(timeout=0.25)
                    break
                except subprocess.TimeoutExpired:
                    yield Progress(f"Compiling for this CPU ({instructions.label})", lasting=True)
        finally:
            compiler.kill()
    if compiler.returncode:
        last_line = stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise Mismatch(f"the kernels did not compile: {last_line or f'status {compiler.returncode}'}")
    return code
