"""Triton kernels for everything between a layer's matmuls, so that `torch.compile` is not needed.

Each adds up the split-K partial sums [PARTS, 16, N] of the preceding matmul, and can write its output in the column
order that the next matmul needs (SHUFFLE is that order's run length, or 0). Every row is computed independently, so its
result is bit-identical at any pass width.
"""

import triton
import triton.language as tl

from specviz.engine.paths.cuda.nf4_kernel import shuffled


@triton.jit
def summed(parts: tl.tensor, row: tl.tensor, columns: tl.tensor, N: tl.constexpr, PARTS: tl.constexpr) -> tl.tensor:
    total = tl.zeros(columns.shape, tl.float32)
    for part in tl.static_range(PARTS):
        total += tl.load(parts + (part * 16 + row) * N + columns, mask=columns < N, other=0.0).to(tl.float32)
    return total


@triton.jit
def store_row(
    out: tl.tensor, row: tl.tensor, columns: tl.tensor, values: tl.tensor, N: tl.constexpr, SHUFFLE: tl.constexpr
) -> None:
    places = shuffled(columns, SHUFFLE) if SHUFFLE else columns
    tl.store(out + row * N + places, values, mask=columns < N)


@triton.jit
def add_and_norm(
    residual: tl.tensor,  # [rows, N], updated in place
    parts: tl.tensor,
    weight: tl.tensor,
    out: tl.tensor,
    epsilon: float,
    N: tl.constexpr,
    BLOCK: tl.constexpr,
    PARTS: tl.constexpr,
    SHUFFLE: tl.constexpr,
) -> None:
    row, columns = tl.program_id(0), tl.arange(0, BLOCK)
    x = tl.load(residual + row * N + columns, mask=columns < N, other=0.0).to(tl.float32)
    x = (x + summed(parts, row, columns, N, PARTS)).to(residual.dtype.element_ty)
    tl.store(residual + row * N + columns, x, mask=columns < N)
    wide = x.to(tl.float32)
    normed = wide * tl.rsqrt(tl.sum(wide * wide) / N + epsilon)
    store_row(out, row, columns, normed * tl.load(weight + columns, mask=columns < N).to(tl.float32), N, SHUFFLE)


@triton.jit
def gated_silu(parts: tl.tensor, out: tl.tensor, N: tl.constexpr, PARTS: tl.constexpr, SHUFFLE: tl.constexpr) -> None:
    row, columns = tl.program_id(0), tl.program_id(1) * 512 + tl.arange(0, 512)
    gate, up = summed(parts, row, columns, 2 * N, PARTS), summed(parts, row, N + columns, 2 * N, PARTS)
    store_row(out, row, columns, gate * tl.sigmoid(gate) * up, N, SHUFFLE)


@triton.jit
def rotate_and_cache(
    parts: tl.tensor,  # queries, keys and values side by side
    cos: tl.tensor,  # [capacity, SIZE]
    sin: tl.tensor,  # the same, with the first half negated
    norms: tl.tensor,  # [HEADS + KV_HEADS, SIZE], read only if NORMS
    start: tl.tensor,  # [1]
    queries: tl.tensor,  # out: [rows, HEADS, SIZE]
    kv: tl.tensor,  # out: [2 * KV_HEADS, capacity, SIZE]
    capacity: int,
    epsilon: float,
    HEADS: tl.constexpr,
    KV_HEADS: tl.constexpr,
    SIZE: tl.constexpr,
    PARTS: tl.constexpr,
    NORMS: tl.constexpr,
    ROTATES: tl.constexpr,
) -> None:
    row, head, within = tl.program_id(0), tl.program_id(1), tl.arange(0, SIZE)
    position = tl.load(start).to(tl.int32) + row
    N: tl.constexpr = (HEADS + 2 * KV_HEADS) * SIZE
    x = summed(parts, row, head * SIZE + within, N, PARTS)
    if head < HEADS + KV_HEADS:
        across = head * SIZE + (within + SIZE // 2) % SIZE
        partner = summed(parts, row, across, N, PARTS)
        if NORMS:
            gain = tl.rsqrt(tl.sum(x * x) / SIZE + epsilon)
            x = x * gain * tl.load(norms + head * SIZE + within).to(tl.float32)
            partner = partner * gain * tl.load(norms + across).to(tl.float32)
        if ROTATES:
            x = x * tl.load(cos + position * SIZE + within) + partner * tl.load(sin + position * SIZE + within)
    if head < HEADS:
        tl.store(queries + (row * HEADS + head) * SIZE + within, x)
    else:
        tl.store(kv + ((head - HEADS) * capacity + position) * SIZE + within, x)


@triton.jit(do_not_specialize=["rows"])
def split_kv_attention(
    queries: tl.tensor,
    kv: tl.tensor,
    start: tl.tensor,
    sums: tl.tensor,  # out: [rows, HEADS, SPLITS, SIZE]
    stats: tl.tensor,  # out: [rows, HEADS, SPLITS, 2], the highest score and the total weight
    rows: int,
    capacity: int,
    scale: float,
    HEADS: tl.constexpr,
    KV_HEADS: tl.constexpr,
    SIZE: tl.constexpr,
    SPLITS: tl.constexpr,
) -> None:
    """Online softmax over every SPLITS-th block of the cached tokens, for 16 queries that read the same keys."""
    GROUP: tl.constexpr = HEADS // KV_HEADS
    slot, kv_head, share = tl.program_id(0) * 16 + tl.arange(0, 16), tl.program_id(1), tl.program_id(2)
    row, within = slot // GROUP, tl.arange(0, SIZE)
    query, live = row * HEADS + kv_head * GROUP + slot % GROUP, row < rows
    first = tl.load(start).to(tl.int32)
    asked = tl.load(queries + query[:, None] * SIZE + within[None, :], mask=live[:, None], other=0.0)
    highest, weight = tl.full((16,), -1e30, tl.float32), tl.zeros((16,), tl.float32)
    total = tl.zeros((16, SIZE), tl.float32)
    for block in range(share * 32, first + rows, SPLITS * 32):
        position = block + tl.arange(0, 32)
        offsets = (kv_head * capacity + position[:, None]) * SIZE + within[None, :]
        filled = position[:, None] < first + rows
        keys = tl.load(kv + offsets, mask=filled, other=0.0)
        values = tl.load(kv + KV_HEADS * capacity * SIZE + offsets, mask=filled, other=0.0)
        visible = position[None, :] <= first + row[:, None]
        scores = tl.where(visible, tl.dot(asked, tl.trans(keys)) * scale, -1e30)
        higher = tl.maximum(highest, tl.max(scores, 1))
        weights, fade = tl.where(visible, tl.exp(scores - higher[:, None]), 0.0), tl.exp(highest - higher)
        total = tl.dot(weights.to(values.dtype), values, total * fade[:, None])
        highest, weight = higher, weight * fade + tl.sum(weights, 1)
    place = query * SPLITS + share
    tl.store(sums + place[:, None] * SIZE + within[None, :], total, mask=live[:, None])
    tl.store(stats + place * 2, highest, mask=live)
    tl.store(stats + place * 2 + 1, weight, mask=live)


@triton.jit
def merge_kv_splits(
    sums: tl.tensor,
    stats: tl.tensor,
    out: tl.tensor,
    HEADS: tl.constexpr,
    SIZE: tl.constexpr,
    SPLITS: tl.constexpr,
    SHUFFLE: tl.constexpr,
) -> None:
    row, head, within = tl.program_id(0), tl.program_id(1), tl.arange(0, SIZE)
    place = (row * HEADS + head) * SPLITS + tl.arange(0, SPLITS)
    highest = tl.load(stats + place * 2)
    fade = tl.exp(highest - tl.max(highest))
    total = tl.sum(tl.load(sums + place[:, None] * SIZE + within[None, :]) * fade[:, None], 0)
    attended = total / tl.sum(tl.load(stats + place * 2 + 1) * fade)
    store_row(out, row, head * SIZE + within, attended, HEADS * SIZE, SHUFFLE)
