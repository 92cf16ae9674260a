"""What `specviz check` asks of each tuned path. Speed is reported, and never fails a trial."""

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
    """A path ran, and did not do as it promises."""


@dataclass(frozen=True)
class Trial:
    name: str
    subject: Subject
    obstacle: Callable[[], str | None]  # why this machine should not have the path
    is_expected: Callable[[Path], bool]
    same_bits: bool  # whether the path promises that a token's logits do not depend on the pass's width


def _no_triton() -> str | None:
    """A missing compiler is no reason to skip: the machine should have the path, and the failure says what to do."""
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
    """What was found, if all is well. `begin` is told each stage's name."""
    begin("choosing the path")
    hardware.pick_device(trial.subject.device)  # keeps torch to this container's share of the cores
    store, other_store = ModelStore(), ModelStore()
    target, draft = trial.subject.pair(store)
    _require_expected_path(trial, target)
    undecided = trial.subject.undecided(other_store, like=target)
    _require_expected_path(trial, undecided)
    _insist_on_the_nf4_kernel(undecided)

    begin("identical lanes")
    tokens = RACE_TOKENS[trial.subject.device]
    text = _agreed_text(target, draft)
    begin("rollback")
    _check_rollback(undecided)
    if same_bits := trial.same_bits and getattr(undecided.path, "same_bits", True):  # a T4 has no NF4 kernel
        begin("near-ties")
        _check_widths(undecided)
        _agreed_race(undecided, undecided, tokens)  # its own draft, so that every row of a wide pass is used

    begin("eviction")
    evicted = weakref.ref(undecided.path)
    del undecided
    _overflow_spare_caches(target)
    other_store.clear()
    store.release_memory()
    _require(evicted() is None, "an evicted model stays in memory")
    _require(_agreed_text(target, draft) == text, "the text changed once a model and a cache were evicted")
    graphs.drop_spare_caches(target.path)
    store.release_memory()
    _require(_agreed_text(target, draft) == text, "the text changed once the target's caches were dropped")

    begin("benchmark")
    summary = _agreed_race(target, draft, tokens)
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
def _insist_on_the_nf4_kernel(model: Model) -> None:
    """It may lose on speed at this size and win at a real model's, so it is tried either way."""
    if getattr(model.path, "lost_on_speed", False):
        from specviz.engine.paths.cuda.fused import FusedPath

        model.path = FusedPath(model.network, judge_speed=False)


def _agreed_race(target: Model, draft: Model, tokens: int) -> dict[str, Any]:
    summary = summarize(subjects.race(target, draft, tokens))
    _require(summary["identical"], "the two lanes wrote different texts")
    _require(summary["speculative"]["accepted"] > 0, "no guess was kept")
    return summary


def _agreed_text(target: Model, draft: Model) -> list[int]:
    return _agreed_race(target, draft, SHORT_RACE_TOKENS)["plain"]["token_ids"]


@torch.inference_mode()
def _check_rollback(model: Model) -> None:
    """The same passes must give the same bits, whether or not longer guesses were made and forgotten between them."""
    ids = _ids(model, PROMPT_TOKENS + 64)

    def logits(guessing: bool) -> torch.Tensor:
        rows, start = [], PROMPT_TOKENS
        with closing(model.path.open(len(ids))) as cache:
            cache.warm([1, *WIDTHS])
            cache.forward(ids[:start], 0, 1)
            for width in (1, *WIDTHS):
                if guessing:
                    cache.forward(ids[: WIDTHS[-1]].flip(0), start, WIDTHS[-1])
                rows.append(cache.forward(ids[start : start + width], start, width).clone())
                start += width
        return torch.cat(rows)

    _require(torch.equal(logits(guessing=False), logits(guessing=True)), "forgotten guesses changed later logits")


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
    """One more than a path keeps, so that graphs are destroyed while those that the next race replays live on."""
    with ExitStack() as caches:
        for _ in range(graphs.SPARE_CACHES + 1):
            caches.enter_context(closing(model.path.open(SHORT_RACE_TOKENS))).warm([1])


def _ids(model: Model, count: int) -> torch.Tensor:
    return torch.arange(count, device=model.device) * 37 % model.vocab_size
