"""A Triton driver. Triton compiles for the real GPU, and the PTX is translated to C, built and run on the CPU."""

import ctypes
import functools
import hashlib
import os
import struct
import subprocess
from pathlib import Path
from types import SimpleNamespace

from virtual_gpu import memory, ptx

GCC = "gcc -Og -w -shared -fPIC -fno-strict-aliasing -fwrapv -ffp-contract=off -fcf-protection=none -xc - -lm -o"


def install(card):
    import triton  # imported only once a GPU is visible, as on ZeroGPU
    from triton.backends.compiler import GPUTarget

    def load_binary(name, binary, shared_memory, device):
        if memory.thread.graph:
            raise RuntimeError("A kernel was loaded during a capture")
        return 1, 1, 0, 0, 1024  # module, function, registers, spills, maximum threads

    major, minor = card.capability
    driver = SimpleNamespace(
        get_current_device=lambda: 0,
        get_current_stream=lambda device: 0,
        get_current_target=lambda: GPUTarget("cuda", 10 * major + minor, 32),
        launcher_cls=Launcher,
        utils=SimpleNamespace(
            get_device_properties=lambda device: {"max_shared_mem": card.shared_memory}, load_binary=load_binary
        ),
    )
    triton.runtime.driver.set_active(driver)


class Launcher:
    def __init__(self, source, metadata):
        from triton.runtime.cache import get_cache_manager

        self._kinds, self._threads, self._shared = source.signature.values(), 32 * metadata.num_warps, metadata.shared
        self._launch = _built(Path(get_cache_manager(metadata.hash).get_file(f"{metadata.name}.ptx"))).launch
        self._launch.restype = ctypes.c_char_p

    def __call__(self, x, y, z, stream, function, packed, metadata, entering, leaving, *arguments):
        parameters, bounds, graph = [], [], memory.thread.graph
        for kind, argument in zip(self._kinds, arguments, strict=True):
            if kind.startswith("*"):
                if not memory.on_device(argument):
                    raise ValueError("Pointer argument cannot be accessed from Triton (cpu tensor?)")
                with memory.as_host():
                    parameters.append((graph.baked(argument) if graph else argument).data_ptr())
                held = memory.storage(argument)
                bounds += [held.data_ptr(), held.data_ptr() + held.nbytes()]
            elif kind != "constexpr":
                parameters.append(struct.unpack("I", struct.pack("f", argument))[0] if kind == "fp32" else argument)
        run = functools.partial(self._run, (x, y, z), [*parameters, 0, 0], bounds)  # Triton adds two scratch pointers
        if graph:
            graph.steps.append(run)
        else:
            memory.counts["launches"] += 1
            run()

    def _run(self, grid, parameters, bounds):
        arrays = [(ctypes.c_uint64 * len(each))(*each) for each in (parameters, bounds)]
        if fault := self._launch(*grid, self._threads, self._shared, *arrays, len(bounds) // 2):
            raise RuntimeError(f"CUDA error: {fault.decode()}")


def _built(ptx_file):
    """Builds the PTX as a shared library, which is cached beside it in Triton's cache."""
    source = Path(__file__).with_name("simt.h").read_text() + ptx.to_c(ptx_file.read_text())
    library = ptx_file.with_name(f"{hashlib.sha256(source.encode()).hexdigest()[:16]}.so")
    if not library.exists():
        partial = library.with_suffix(f".{os.getpid()}")
        subprocess.run([*GCC.split(), partial], input=source, text=True, check=True)
        partial.replace(library)
    return ctypes.CDLL(str(library))
