"""Tiny checkpoints in the GPU presets' formats, and races on them that are checked for their paths and their syncs."""

import functools
import json
import tomllib
import warnings
from pathlib import Path
from unittest import mock

import heads
import pytest
import tiny
import torch

import specviz
from specviz.engine.bench.subjects import save_ready_quantized
from specviz.engine.decoding.loop import Decoder

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU, or --virtual-gpu")
VIRTUAL = torch.cuda.is_available() and torch.cuda.get_device_name().startswith("Virtual")
PRESETS = Path(specviz.__file__).parent / "request" / "presets.toml"
CUDA = torch.device("cuda", 0)
FUSED = "fused layers, CUDA graphs"
DENSE, KERNEL, THEIRS = (
    f"{name}, {FUSED}" for name in ("16-bit matmuls", "width-flat NF4 kernel", "bitsandbytes' matmuls")
)
HEAD = "16-bit weights, CUDA graphs"
# One shape for all, as each new one has its kernels compiled. Like Qwen3-14B it has five query heads for each key head.
SHAPE = {"hidden_size": 128, "intermediate_size": 256, "num_attention_heads": 5, "num_key_value_heads": 1}
SHAPE |= {"head_dim": 128, "initializer_range": 0.06, "dtype": torch.bfloat16, "words": "chat"}


def nf4_path():
    return KERNEL if torch.cuda.get_device_capability()[0] >= 8 else THEIRS


def target(kind="qwen3", **changes):
    return tiny.folder(kind, **SHAPE | changes)


def draft(noise=0.003, **changes):
    return target(noise=noise, **changes)


@functools.cache
def ready_quantized(**changes):
    return save_ready_quantized(target(**changes), "cpu")


def eagle3():
    return heads.eagle3(128, taps=(0, 1, 2))


def dflash():
    return heads.dflash(128, layers=(0, 1))


def dspark():
    return heads.block_head("dspark", 128, layers=(0, 1))


def dflash2():
    return heads.block_head("dflash2", 128, layers=(0, 1), selector_top_k=200)  # so that it is often right when hot


def race(target, draft, prompt=tiny.PROMPT, **options):
    """The run, and the number of syncs in each step of each lane."""
    syncs, step = {"plain": [], "speculative": []}, Decoder.step

    def counted(decoder):
        with warnings.catch_warnings(record=True, action="always") as caught:
            torch.cuda.set_sync_debug_mode("warn")
            try:
                stepped = step(decoder)
            finally:
                torch.cuda.set_sync_debug_mode("default")
        syncs[decoder.lane].append(sum("called a synchronizing" in str(each.message) for each in caught))
        return stepped

    with mock.patch.object(Decoder, "step", counted):
        run = specviz.race(prompt, target, draft, **{"max_new_tokens": 10, "draft_length": 3} | options)
    return run, {lane: counts[-len(getattr(run, lane).steps) :] for lane, counts in syncs.items()}  # less the warm-up


def checked_race(target, draft, paths, **options):
    """`paths` are the target's and the drafter's. A fallback would add its reason to either."""
    run, syncs = race(target, draft, **options)
    found = run.setup.target_path, run.setup.draft_path
    assert found == paths, f"a path fell back: {found}"
    assert {*syncs["plain"], *syncs["speculative"]} == {1}, f"syncs in each step: {syncs}"
    summary = run.summary()
    assert summary["speculative"]["drafted"]
    assert summary["identical"] or options.get("draft_sampling") == "paper", "the lanes differ"
    return summary["speculative"]


def tiny_presets(folder, **changes):
    """The shipped presets for GPUs, each with tiny models of its own format. Returns the file."""
    lines, small = [], {"num_hidden_layers": 1}
    for preset in tomllib.loads(PRESETS.read_text())["preset"]:
        preset["target"] = ready_quantized(**small) if preset["target"].endswith("bnb-4bit") else target(**small)
        preset["drafts"] = [draft(0.003 * (1 + n), **small) for n in range(len(preset["drafts"]))]
        lines += ["[[preset]]", *(f"{key} = {json.dumps(value)}" for key, value in (preset | changes).items())]
    (folder / "presets.toml").write_text("\n".join(lines))
    return str(folder / "presets.toml")
