"""A Triton matmul on NF4 weights in bitsandbytes' own layout, for passes of up to 16 tokens.

The input is always a 16-row tensor-core tile, so neither the cost nor a row's exact result depends on the width.

Each thread's elements of such a tile are scattered along the row, but a thread should read its weights in one 16-byte
load. Reordering the weights would stop bitsandbytes from using them for prefill. The order of a dot product's terms is
arbitrary, so the kernels that produce the input reorder its columns instead: see `shuffled`.
"""

import struct
from collections.abc import Sequence

import torch
import triton
import triton.language as tl

COLUMNS = 128  # input columns per loop iteration: two of bitsandbytes' blocks
OUTPUTS = 64  # output features for each program
# Multiplies two pairs of bfloat16 at once, as a fused add of -0, since `mul.bf16x2` needs sm_90.
SCALE_PTX = "{.reg .b32 zero; mov.b32 zero,0x80008000; fma.rn.bf16x2 $0,$1,$2,zero;}"


def run_length(capability: int) -> int:
    """How many neighbouring columns of a tile one thread holds. Any value is correct; this one gives wide loads."""
    return 2 if capability // 10 == 9 else 8


@triton.jit
def shuffled(column: tl.tensor, RUN: tl.constexpr) -> tl.tensor:
    """An input column's position for `nf4_matmul`: run j of quarter i of a block becomes run 4j + i."""
    return column // 128 * 128 + (column % 32 // RUN * 4 + column % 128 // 32) * RUN + column % RUN


@triton.jit
def nf4_matmul(
    x: tl.tensor,  # [16, K], columns shuffled
    first: tl.tensor,  # one layer's weights: [outputs, K / 2] bytes, the even column in the high nibble
    second: tl.tensor,  # the layer whose outputs start at SECOND, which is N if there is none
    third: tl.tensor,  # the same for THIRD
    scales: tl.tensor,  # [K / 128, N] int32: two 16-bit scales each, as Triton does not prefetch 16-bit loads
    codes: tl.tensor,  # [16]
    bias: tl.tensor,  # [N]
    parts: tl.tensor,  # out: [PARTS, 16, N] float32, for the next kernel to add up
    N: tl.constexpr,
    K: tl.constexpr,
    SECOND: tl.constexpr,
    THIRD: tl.constexpr,
    PARTS: tl.constexpr,
    RUN: tl.constexpr,
    LOOKUP: tl.constexpr,  # PTX from `lookup_ptx`, or "" on ROCm
    SCALE: tl.constexpr,
) -> None:
    top, m, part = tl.program_id(0) * 64, tl.arange(0, 16), tl.program_id(1)
    n = top + tl.arange(0, 64)
    if top < SECOND:
        packed = first + top * (K // 2)
    elif top < THIRD:
        packed = second + (top - SECOND) * (K // 2)
    else:
        packed = third + (top - THIRD) * (K // 2)
    total = tl.zeros((64, 16), tl.float32)
    for block in tl.range(part, K // 128, PARTS, num_stages=3):
        pairs = tl.load(packed + tl.arange(0, 64)[:, None] * (K // 2) + block * 64 + tl.arange(0, 64)[None, :])
        pairs = tl.reshape(tl.permute(tl.reshape(pairs, (64, 4, 32 // RUN, RUN // 2)), (0, 2, 1, 3)), (64, 64))
        both = tl.load(scales + block * N + n)
        scale = tl.join(both.to(tl.int16), (both >> 16).to(tl.int16)).to(x.dtype.element_ty, bitcast=True)
        # In shuffled order, two runs with the first scale alternate with two runs with the second.
        scale = tl.reshape(tl.broadcast_to(scale[:, None, :, None], (64, 32 // RUN, 2, 2 * RUN)), (64, 128))
        if LOOKUP == "":
            weights = tl.interleave(tl.load(codes + (pairs >> 4)), tl.load(codes + (pairs & 15))) * scale
        else:
            even, odd = tl.inline_asm_elementwise(LOOKUP, "=r,=r,=r,=r,r", [pairs], (scale.dtype, scale.dtype), True, 4)
            weights = tl.inline_asm_elementwise(
                SCALE, "=r,r,r", [tl.interleave(even, odd), scale], scale.dtype, True, 2
            )
        inputs = tl.load(x + m[None, :] * K + block * 128 + tl.arange(0, 128)[:, None])
        total = tl.dot(weights, inputs, total)
    total += tl.load(bias + n, mask=part == 0, other=0.0).to(tl.float32)[:, None]
    tl.store(parts + part * 16 * N + m[None, :] * N + n[:, None], total)


def inline_ptx(codes: torch.Tensor) -> tuple[str, str]:
    """The LOOKUP and SCALE PTX. Empty on ROCm, whose devices are also "cuda" but where PTX aborts the process."""
    if torch.version.hip:
        return "", ""
    return lookup_ptx(codes), SCALE_PTX


def lookup_ptx(codes: torch.Tensor) -> str:
    """PTX from four packed bytes ($4) to their four even ($0, $1) and four odd ($2, $3) 16-bit `codes`.

    The table lives in the operands of byte permutes. `prmt` picks from eight bytes, so each nibble's low three bits
    pick from both halves of the table, and its top bit then picks between the two results.
    """
    raw = bytes(codes.cpu().view(torch.uint8).tolist())
    low_bytes, high_bytes = struct.unpack("<4I", raw[0::2]), struct.unpack("<4I", raw[1::2])

    def pick(result: str, table: Sequence[int]) -> str:
        return (
            f"prmt.b32 a,{table[0]},{table[1]},index; prmt.b32 b,{table[2]},{table[3]},index; "
            f"prmt.b32 {result},a,b,half; "
        )

    def two_bytes(even: str, odd: str) -> str:
        joined = f"prmt.b32 {even},low,high,0x7351; prmt.b32 {odd},low,high,0x6240; "
        return pick("low", low_bytes) + pick("high", high_bytes) + joined

    return (
        "{.reg .b32 index,half,a,b,low,high; and.b32 index,$4,0x77777777; "
        "shr.u32 half,$4,1; lop3.b32 half,half,0x44444444,0x32103210,0xEA; "
        + two_bytes("$0", "$2")
        + "shr.u32 index,index,16; shr.u32 half,half,16; "
        + two_bytes("$1", "$3")
        + "}"
    )
