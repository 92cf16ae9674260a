"""The trials that `specviz check` runs on each tuned path. Speed is reported, and never fails a trial."""

import weakref
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass
from typing import Any

import torch

from specviz.analysis.run.summary import summarize
from specviz.engine import hardware
from specviz.engine.bench import subjects
from specviz.engine.bench.subjects import Subject
from specviz.engine.model import Model, Path
from specviz.engine.models.store import ModelStore
from specviz.engine.paths.cpu.compiled import CompiledPath
from specviz.engine.paths.cuda import graphs, support
from specviz.engine.paths.cuda.static import StaticPath
from specviz.engine.paths.llama import LlamaPath
from specviz.host.instruction_sets import uncovered

RACE_TOKENS = {"cuda": 256, "cpu": 40}
SHORT_RACE_TOKENS = 12
PROMPT_TOKENS = 24
WIDTHS = (2, 4, 7, 11, 16)


class Failed(Exception):
    """A path ran, but broke one of its guarantees."""


@dataclass(frozen=True)
class Trial:
    name: str
    subject: Subject
    obstacle: Callable[[], str | None]  # returns the reason to skip the trial on this machine, if any
    is_expected: Callable[[Path], bool]
    same_bits: bool  # whether the path guarantees bit-identical logits for any number of tokens in a pass


def _no_triton() -> str | None:
    """The reason to skip a Triton trial. A missing compiler fails it instead, with a message on how to fix that."""
    return hardware.cuda_obstacle() or (None if support.has_triton() else support.triton_obstacle())


def _is_fused(path: Path) -> bool:
    from specviz.engine.paths.cuda.fused import FusedPath  # needs Triton

    return isinstance(path, FusedPath)


def _has_sound_nf4_kernel(path: Any) -> bool:
    return _is_fused(path) and (path.lost_on_speed or not path.fallbacks)


def _is_compiled(path: Path) -> bool:
    return isinstance(path, CompiledPath)


TRIALS = (
    Trial("CUDA 16-bit", Subject("cuda", "none"), _no_triton, _is_fused, same_bits=True),
    Trial("CUDA NF4", Subject("cuda", "nf4", ready_quantized=True), _no_triton, _has_sound_nf4_kernel, same_bits=True),
    Trial("CUDA NF4, quantized at load", Subject("cuda", "nf4"), _no_triton, _has_sound_nf4_kernel, same_bits=True),
    Trial("CUDA int8", Subject("cuda", "int8"), _no_triton, _is_fused, same_bits=False),
    Trial(
        "CUDA static cache",
        Subject("cuda", "none", llama_shaped=False),
        hardware.cuda_obstacle,
        lambda path: isinstance(path, StaticPath),
        same_bits=False,
    ),
    Trial(
        "CPU 16-bit", Subject("cpu", "none"), lambda: None, lambda path: isinstance(path, LlamaPath), same_bits=False
    ),
    Trial("CPU int8", Subject("cpu", "int8"), uncovered, _is_compiled, same_bits=True),
    Trial("CPU NF4", Subject("cpu", "nf4"), uncovered, _is_compiled, same_bits=True),
)


def run(trial: Trial, begin: Callable[[str], None]) -> str:
    """Returns a description of the passed trial, or raises. `begin` is called with each stage's name."""
    begin("choosing the path")
    hardware.pick_device(trial.subject.device)  # limits torch's threads to the container's CPU quota
    store, other_store = ModelStore(), ModelStore()
    target, draft = trial.subject.pair(store)
    _require_expected_path(trial, target)
    near_tied = trial.subject.near_tied(other_store, like=target)
    _require_expected_path(trial, near_tied)
    _force_nf4_kernel(near_tied)

    begin("identical lanes")
    tokens = RACE_TOKENS[trial.subject.device]
    text = _identical_text(target, draft)
    begin("rollback")
    _check_rollback(near_tied)
    if same_bits := trial.same_bits and getattr(near_tied.path, "same_bits", True):  # a T4 has no NF4 kernel
        begin("near-ties")
        _check_widths(near_tied)
        _identical_race(near_tied, near_tied, tokens)  # drafts for itself, so every row of a verify pass is used

    begin("eviction")
    evicted = weakref.ref(near_tied.path)
    del near_tied
    _overflow_spare_caches(target)
    other_store.clear()
    store.release_memory()
    _require(evicted() is None, "an evicted model stays in memory")
    _require(_identical_text(target, draft) == text, "the text changed once a model and a cache were evicted")
    graphs.drop_spare_caches(target.path)
    store.release_memory()
    _require(_identical_text(target, draft) == text, "the text changed once the target's caches were dropped")

    begin("benchmark")
    summary = _identical_race(target, draft, tokens)
    plain, speculative = (summary[lane]["tokens_per_second"] for lane in ("plain", "speculative"))
    return (
        f"{target.describe_path()}. Identical lanes{', also through near-ties' if same_bits else ''}; rollback; "
        f"eviction. On a tiny synthetic model: {plain:.0f} tokens a second plain, {speculative:.0f} speculative."
    )


def _require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise Failed(otherwise)


def _require_expected_path(trial: Trial, model: Model) -> None:
    _require(trial.is_expected(model.path), f"it fell back to {model.describe_path()}")


@torch.inference_mode()
def _force_nf4_kernel(model: Model) -> None:
    """Forces the NF4 kernel on. It may be dropped as too slow at this tiny size, yet be used for real models."""
    if getattr(model.path, "lost_on_speed", False):
        from specviz.engine.paths.cuda.fused import FusedPath

        model.path = FusedPath(model.network, check_speed=False)


def _identical_race(target: Model, draft: Model, tokens: int) -> dict[str, Any]:
    summary = summarize(subjects.race(target, draft, tokens))
    _require(summary["identical"], "the two lanes wrote different texts")
    _require(summary["speculative"]["accepted"] > 0, "no draft token was accepted")
    return summary


def _identical_text(target: Model, draft: Model) -> list[int]:
    return _identical_race(target, draft, SHORT_RACE_TOKENS)["plain"]["token_ids"]


@torch.inference_mode()
def _check_rollback(model: Model) -> None:
    """Logits must be bit-identical whether or not draft tokens were run and rolled back between the passes."""
    ids = _ids(model, PROMPT_TOKENS + 64)

    def logits(drafting: bool) -> torch.Tensor:
        rows, start = [], PROMPT_TOKENS
        with closing(model.path.open(len(ids))) as cache:
            cache.warm([1, *WIDTHS])
            cache.forward(ids[:start], 0, 1)
            for width in (1, *WIDTHS):
                if drafting:
                    cache.forward(ids[: WIDTHS[-1]].flip(0), start, WIDTHS[-1])
                rows.append(cache.forward(ids[start : start + width], start, width).clone())
                start += width
        return torch.cat(rows)

    _require(
        torch.equal(logits(drafting=False), logits(drafting=True)), "rolled-back draft tokens changed later logits"
    )


@torch.inference_mode()
def _check_widths(model: Model) -> None:
    ids = _ids(model, PROMPT_TOKENS + WIDTHS[-1])
    with closing(model.path.open(len(ids))) as cache:
        cache.warm([1, *WIDTHS])
        cache.forward(ids[:PROMPT_TOKENS], 0, 1)
        alone = torch.cat([cache.forward(ids[at : at + 1], at, 1).clone() for at in range(PROMPT_TOKENS, len(ids))])
        for width in WIDTHS:
            together = cache.forward(ids[PROMPT_TOKENS:][:width], PROMPT_TOKENS, width)
            _require(torch.equal(together, alone[:width]), f"a pass of {width} tokens gives other bits than one of 1")


@torch.inference_mode()
def _overflow_spare_caches(model: Model) -> None:
    """Opens one more KV cache than a path pools, so that some CUDA graphs are destroyed while others stay in use."""
    with ExitStack() as caches:
        for _ in range(graphs.SPARE_CACHES + 1):
            caches.enter_context(closing(model.path.open(SHORT_RACE_TOKENS))).warm([1])


def _ids(model: Model, count: int) -> torch.Tensor:
    return torch.arange(count, device=model.device) * 37 % model.vocab_size
