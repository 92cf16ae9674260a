"""The GPU kernels compile for each card at a real model's shapes, and to the instructions that make them fast."""

import re

import pytest
import torch

triton = pytest.importorskip("triton")

from bitsandbytes.functional import get_4bit_type  # noqa: E402
from triton.backends.compiler import GPUTarget  # noqa: E402

from specviz.engine.paths.cuda import layer_kernels, nf4_kernel  # noqa: E402

CODES = get_4bit_type("nf4", device="cpu")
NF4_TYPES = "H *u8 *u8 *u8 *i32 H H *fp32"
QKV = {"N": 7168, "K": 5120, "SECOND": 5120, "THIRD": 6144, "PARTS": 5}


def compile_for(target, kernel, types, **constants):
    signature = dict(zip(kernel.arg_names, types.split() + ["constexpr"] * len(constants), strict=True))
    aligned = {(index,): [["tt.divisibility", 16]] for index, kind in enumerate(types.split()) if kind[0] == "*"}
    source = triton.compiler.ASTSource(kernel, signature, constants, aligned)
    return triton.compile(source, target=target)


@pytest.mark.parametrize("capability", [75, 80, 86, 89, 90, 120])
@pytest.mark.long
def test_every_kernel_compiles_for_each_gpu_at_a_14b_models_shapes(capability):
    half = "*fp16" if capability < 80 else "*bf16"
    ptx = {"LOOKUP": nf4_kernel.lookup_ptx(CODES.bfloat16()), "SCALE": nf4_kernel.SCALE_PTX}
    run = nf4_kernel.run_length(capability)
    heads = {"HEADS": 40, "KV_HEADS": 8, "SIZE": 128}
    jobs = [
        *[(nf4_kernel.nf4_matmul, NF4_TYPES, {**QKV, "RUN": run, **ptx})] * (capability >= 80),
        (layer_kernels.add_and_norm, "H *fp32 H H fp32", {"N": 5120, "BLOCK": 8192, "PARTS": 2, "SHUFFLE": run}),
        (layer_kernels.gated_silu, "*fp32 H", {"N": 13824, "PARTS": 2, "SHUFFLE": run}),
        *(
            (layer_kernels.rotate_and_cache, "*fp32 H H H *i64 H H i32 fp32", {**heads, "PARTS": 5, **layer})
            for layer in ({"NORMS": True, "ROTATES": True}, {"NORMS": False, "ROTATES": False})
        ),
        (layer_kernels.split_kv_attention, "H H *i64 *fp32 *fp32 i32 i32 fp32", {**heads, "SPLITS": 16}),
        (layer_kernels.merge_kv_splits, "*fp32 *fp32 H", {"HEADS": 40, "SIZE": 128, "SPLITS": 16, "SHUFFLE": run}),
    ]
    for kernel, types, constants in jobs:
        compiled = compile_for(GPUTarget("cuda", capability, 32), kernel, types.replace("H", half), **constants)
        assert compiled.asm["cubin"]
        assert compiled.metadata.shared <= 64 * 1024, "more shared memory than a T4 has"
        if kernel is nf4_kernel.nf4_matmul:
            assert "mma" in compiled.asm["ptx"], "not on tensor cores"
            assert not re.search(r"ld\.shared\S*\.b8", compiled.asm["ptx"]), "the weights are read a byte at a time"
            assert not re.search(r"ld\.global\S*\.b8", compiled.asm["ptx"]), "the weights are fetched a byte at a time"
            assert "cp.async" in compiled.asm["ptx"], "the weights are not prefetched"
            loop = compiled.asm["ttgir"].partition("scf.for")[2].partition("scf.yield")[0]
            assert "tt.load" not in loop, "the loop waits for a load, such as its scales'"


def test_an_amd_gpu_is_given_no_ptx_and_the_kernel_compiles_without_it(monkeypatch):
    codes = CODES.bfloat16()
    monkeypatch.setattr(torch.version, "hip", None)
    assert nf4_kernel.inline_ptx(codes) == (nf4_kernel.lookup_ptx(codes), nf4_kernel.SCALE_PTX)
    monkeypatch.setattr(torch.version, "hip", "7.0")
    lookup, scale = nf4_kernel.inline_ptx(codes)
    assert lookup == scale == ""
    types, target = NF4_TYPES.replace("H", "*bf16"), GPUTarget("hip", "gfx942", 64)
    assert compile_for(target, nf4_kernel.nf4_matmul, types, **QKV, RUN=2, LOOKUP=lookup, SCALE=scale).asm["hsaco"]
