"""Prepares a row for a matmul: an RMS norm or the MLP's gate, then per-channel scaling, then rounding to 8 bits."""

from typing import Any

import numpy as np

from specviz.engine.paths.cpu.layout import BLOCK, PIECE_BLOCKS, ROUNDED_BYTES, Op
from specviz.engine.paths.cpu.native.base import compiled, floats, integers, root
from specviz.engine.paths.cpu.native.rounding import round_block

PIECE = PIECE_BLOCKS * BLOCK

f32 = np.float32


@compiled
def exp(x: np.float32) -> np.float32:
    """Accurate to float32 precision. The C library's `exp` does not vectorise."""
    x = f32(-80) if x < f32(-80) else f32(80) if x > f32(80) else x
    whole = np.rint(x * f32(1.442695041))
    rest = x - whole * f32(0.6931471806)
    series = f32(1 / 120) + rest * f32(1 / 720)
    series = f32(1 / 6) + rest * (f32(1 / 24) + rest * series)
    series = f32(1) + rest * (f32(1) + rest * (f32(1 / 2) + rest * series))
    return series * np.int32((np.int32(whole if whole == whole else f32(0)) + 127) << 23).view(f32)


@compiled
def pieces(stage: Any) -> int:
    return (stage.inputs + PIECE - 1) // PIECE


@compiled
def prepare(run: Any, stage: Any, row: int, piece: int, scratch: int) -> None:
    first, at = piece * PIECE, row * stage.stride
    count = min(PIECE, stage.inputs - first)
    x, ready = floats(stage.source, at + first), floats(scratch, 0)
    if stage.kind == Op.NORM:
        whole, weights, squares = floats(stage.source, at), floats(stage.weights, first), f32(0)
        for index in range(stage.inputs):
            squares += whole[index] * whole[index]
        gain = f32(1) / root(f32(squares / stage.inputs + run.epsilon))
        for index in range(count):
            ready[index] = x[index] * gain * weights[index]
    elif stage.kind == Op.GATE:
        up = floats(stage.source, at + stage.stride // 2 + first)
        for index in range(count):
            ready[index] = x[index] / (f32(1) + exp(-x[index])) * up[index]
    else:
        for index in range(count):
            ready[index] = x[index]
    if stage.bias:
        balance = floats(stage.bias, first)
        for index in range(count):
            ready[index] *= balance[index]
    blocks = (count + BLOCK - 1) // BLOCK
    for index in range(count, blocks * BLOCK):
        ready[index] = 0
    all_bytes, wide = (stage.inputs + BLOCK - 1) // BLOCK * run.rows * ROUNDED_BYTES, 0
    for block in range(blocks):
        source = scratch + 4 * BLOCK * block
        result = stage.result + ((first // BLOCK + block) * run.rows + row) * ROUNDED_BYTES
        if round_block(source, result) < stage.wide_below:
            round_block(source, result + all_bytes)
            wide |= 1 << block
    integers(stage.result + 2 * all_bytes, row * pieces(stage))[piece] = wide
