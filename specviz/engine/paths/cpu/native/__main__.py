"""Writes the kernels to stdout, as an object file for the instructions that SPECVIZ_CPU_KERNELS names."""

import os
import sys

from specviz.engine.paths.cpu import layout
from specviz.host import instruction_sets

INSTRUCTIONS = instruction_sets.BY_NAME[os.environ["SPECVIZ_CPU_KERNELS"]]
CPU = INSTRUCTIONS.cpu
FEATURES = ",".join(f"+{feature}" for feature in INSTRUCTIONS.features)


def main() -> None:
    os.environ.update(NUMBA_CPU_NAME=CPU, NUMBA_CPU_FEATURES=FEATURES, NUMBA_BOUNDSCHECK="0", NUMBA_DISABLE_JIT="0")
    os.environ["NUMBA_OPT"] = "0"  # Numba would re-optimise each function in every caller. It is done once, below
    import numba  # reads those settings as it is imported
    from llvmlite import binding

    from specviz.engine.paths.cpu.native import base, thread_pool

    entry = numba.cfunc("void(int64)", **base.OPTIONS)(thread_pool.enter)
    module = binding.parse_assembly(entry.inspect_llvm())
    for symbol in (*module.functions, *module.global_variables):
        if symbol.name == entry.native_name:
            symbol.name = layout.ENTRY
        elif not symbol.is_declaration:
            symbol.linkage = "internal"
    target = binding.Target.from_triple(binding.get_process_triple())
    binding.initialize_native_asmparser()
    machine = target.create_target_machine(CPU, FEATURES, opt=3, jit=True)
    # With every other symbol internal, LLVM sees that nothing raises, and drops Numba's calls into Python.
    builder = binding.create_pass_builder(machine, binding.create_pipeline_tuning_options(3))
    builder.getModulePassManager().run(module, builder)
    foreign = [f.name for f in module.functions if f.is_declaration and not f.name.startswith("llvm.")]
    if foreign:
        sys.exit(f"they would need {', '.join(foreign)}")
    sys.stdout.buffer.write(
        machine.emit_assembly(module).encode() if "--assembly" in sys.argv else machine.emit_object(module)
    )


main()
