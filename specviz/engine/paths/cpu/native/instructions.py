"""All that differs between instruction sets: the integer dot product, NF4's look-up, and a waiting thread's pause.

`dot` adds to each lane of `total` the products of its weights with a row's next `CHAIN` words of four inputs.
`look_up` turns each byte's low or high nibble into the weight that `table` has for it.
"""

from collections.abc import Sequence
from typing import Any

from llvmlite import ir

from specviz.engine.paths.cpu.native.base import BYTES, I32, INSTRUCTIONS, INTS, LANES, SHORTS, Code, filled

Vectors = Sequence[Any]


class Vnni:
    CHAIN = 1
    X86 = "llvm.x86.avx512.{}.512" if LANES == 16 else "llvm.x86.avx2.{}"

    def inputs(self, code: Code, row: Any, first: int) -> Vectors:
        """The next `CHAIN` words of the row, each broadcast to every lane."""
        words = (code.load(row, I32, 4 * (first + index)) for index in range(self.CHAIN))
        return [code.b.bitcast(code.spread(word), BYTES) for word in words]

    def dot(self, code: Code, total: Any, weights: Vectors, inputs: Vectors) -> Any:
        return code.call(f"llvm.x86.avx512.vpdpbusd.{32 * LANES}", INTS, total, *weights, *inputs)

    def look_up(self, code: Code, table: Any, codes: Any, high: bool) -> Any:
        b = code.b
        codes = b.bitcast(b.lshr(b.bitcast(codes, SHORTS), filled(SHORTS, 4)), BYTES) if high else codes
        if "avx512vbmi" in INSTRUCTIONS.features:  # vpermb reads six bits and the table repeats, so no mask is needed
            return code.call("llvm.x86.avx512.permvar.qi.512", BYTES, table, codes)
        return code.call(self.X86.format("pshuf.b"), BYTES, table, b.and_(codes, filled(BYTES, 15)))

    def pause(self, code: Code) -> None:
        code.call("llvm.x86.sse2.pause", ir.VoidType())


class Avx(Vnni):
    """vpmaddubsw gives 16-bit sums of pairs, and widening them to 32 bits costs as much again, so four results are
    added first. Each 16-bit sum then has eight terms, and `rounding` picks a scale at which none can overflow.
    """

    CHAIN = 4

    def dot(self, code: Code, total: Any, weights: Vectors, inputs: Vectors) -> Any:
        b = code.b
        pair_bytes, pair_shorts = ("pmaddubs.w", "pmaddw.d") if LANES == 16 else ("pmadd.ub.sw", "pmadd.wd")
        pairs = zip(weights, inputs, strict=True)
        one, two, three, four = (code.call(self.X86.format(pair_bytes), SHORTS, *pair) for pair in pairs)
        shorts = b.add(b.add(one, two), b.add(three, four))
        return b.add(total, code.call(self.X86.format(pair_shorts), INTS, shorts, filled(SHORTS, 1)))


class Neon:
    """`sdot` treats both operands as signed. Weights are at most 126, so the results are bit-identical to x86's."""

    CHAIN = 4

    def inputs(self, code: Code, row: Any, first: int) -> Vectors:
        """One load fetches all `CHAIN` words, and the indexed form of `sdot` selects one of them."""
        words = code.load(row, INTS, 4 * first)
        return [code.b.bitcast(code.pick(words, [index] * LANES), BYTES) for index in range(self.CHAIN)]

    def dot(self, code: Code, total: Any, weights: Vectors, inputs: Vectors) -> Any:
        for pair in zip(weights, inputs, strict=True):
            total = code.call("llvm.aarch64.neon.sdot.v4i32.v16i8", INTS, total, *pair)
        return total

    def look_up(self, code: Code, table: Any, codes: Any, high: bool) -> Any:
        nibbles = code.b.lshr(codes, filled(BYTES, 4)) if high else code.b.and_(codes, filled(BYTES, 15))
        return code.call("llvm.aarch64.neon.tbl1.v16i8", BYTES, table, nibbles)

    def pause(self, code: Code) -> None:
        """`yield` does nothing on a core without hardware threads; `isb` waits a few dozen cycles."""
        code.call("llvm.aarch64.isb", ir.VoidType(), I32(15))


_BY_DOT: dict[str, Vnni | Neon] = {"vpdpbusd": Vnni(), "vpmaddubsw": Avx(), "sdot": Neon()}
ISA = _BY_DOT[INSTRUCTIONS.dot]
