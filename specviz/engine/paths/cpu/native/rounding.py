"""Rounds a block of activations to 8 bits, in the format that `cpu.layout` describes."""

from typing import Any

from llvmlite import ir
from numba import types

from specviz.engine.paths.cpu.layout import BLOCK, WEIGHT_RANGE, WIDE_CLIP
from specviz.engine.paths.cpu.native.base import F32, I8, I32, I64, Code, filled, instruction

# The most that the inputs of one sign may add up to in a 16-bit sum of `instructions.Avx`. Rounding adds up to 4, and
# 260 x 126 < 2^15. It costs little precision, as a block with an outlier is far below it. It applies to every
# instruction set, so that all give bit-identical results.
CHAIN_LIMIT = 256


def _round_block(code: Code, source: Any, result: Any) -> Any:
    """Leaves the rounding error in `source`. Returns the sum of the bytes' magnitudes, each clipped to WIDE_CLIP."""
    b, whole = code.b, ir.VectorType(I32, BLOCK)

    def chain_sums(values: Any) -> Any:
        for gap in (1, 2, 2):  # neighbours, then the same pair of bytes in each of a chain's four words
            firsts = [index for index in range(values.type.count) if not index & gap]
            values = b.fadd(code.pick(values, firsts), code.pick(values, [index + gap for index in firsts]))
        return values

    def size(values: Any) -> Any:
        return code.call(f"llvm.fabs.v{values.type.count}f32", values.type, values)

    def largest(sizes: Any) -> Any:
        """Compares the bits as integers, so that NaN counts as the largest and propagates."""
        bits = b.bitcast(sizes, ir.VectorType(I32, sizes.type.count))
        return code.call(f"llvm.vector.reduce.umax.v{sizes.type.count}i32", I32, bits)

    def total(values: Any) -> Any:
        return code.call(f"llvm.vector.reduce.add.v{BLOCK}i32", I32, values)

    x = code.load(source, ir.VectorType(F32, BLOCK))
    twice_one_sign = b.fadd(chain_sums(size(x)), size(chain_sums(x)))
    steps = [
        b.fmul(size(x), filled(x.type, 1 / 127)),
        b.fmul(twice_one_sign, filled(twice_one_sign.type, 0.5 / CHAIN_LIMIT)),
    ]
    step = code.call("llvm.umax.i32", I32, *map(largest, steps))
    step = b.fadd(b.bitcast(step, F32), F32(1e-30))
    scaled = b.fmul(x, code.spread(b.fdiv(F32(1), step), BLOCK))
    nearest = code.call(f"llvm.rint.v{BLOCK}f32", x.type, scaled)
    nearest = b.select(b.fcmp_ordered("ord", nearest, nearest), nearest, x.type(None))
    rounded = b.fptosi(nearest, whole)
    code.store(b.trunc(rounded, ir.VectorType(I8, BLOCK)), result)
    code.store(step, result, BLOCK)
    code.store(b.mul(total(rounded), I32(-WEIGHT_RANGE)), result, BLOCK + 4)
    code.store(code.call(f"llvm.fma.v{BLOCK}f32", x.type, nearest, code.spread(b.fneg(step), BLOCK), x), source)
    sizes = b.fptosi(size(nearest), whole)
    return b.zext(total(code.call(f"llvm.umin.v{BLOCK}i32", whole, sizes, filled(whole, WIDE_CLIP))), I64)


round_block = instruction(_round_block, types.int64)
