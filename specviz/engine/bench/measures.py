"""What the benchmark measures besides speed: memory in use, its bandwidth, and what quantizing changes."""

import statistics
import threading
from collections.abc import Sequence
from contextlib import closing
from typing import Self

import psutil
import torch
from torch import Tensor

from specviz.engine.decoding.runner import Runner
from specviz.engine.hardware import time_call, upload
from specviz.engine.model import Model
from specviz.record.events import Progress, Work


class PeakMemory:
    """The most bytes in use within a `with` block: torch's allocations on CUDA, and resident memory elsewhere."""

    def __init__(self, device: torch.device) -> None:
        self.bytes = 0
        self._gpus = range(torch.cuda.device_count()) if device.type == "cuda" else range(0)
        self._done = threading.Event()
        self._watcher = threading.Thread(target=self._watch, daemon=True)

    def __enter__(self) -> Self:
        if self._gpus:
            torch.cuda.init()
        for gpu in self._gpus:
            torch.cuda.reset_peak_memory_stats(gpu)
        self._watcher.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._done.set()
        self._watcher.join()
        self.bytes += sum(torch.cuda.max_memory_allocated(gpu) for gpu in self._gpus)

    def _watch(self) -> None:
        while not self._gpus and not self._done.is_set():
            self.bytes = max(self.bytes, psutil.Process().memory_info().rss)
            self._done.wait(0.1)


def bandwidth_share(model: Model) -> float | None:
    """The memory bandwidth of a one-token pass, as a share of a plain device copy's. None except on CUDA."""
    if model.device.type != "cuda":
        return None
    source, destination = torch.empty(2, 2**28, dtype=torch.uint8, device=model.device)
    seconds = statistics.median(time_call(lambda: destination.copy_(source), model.device) for _ in range(9))
    read = sum(weight.nbytes for name, weight in model.network.named_parameters() if "embed_tokens" not in name)
    return read / model.pass_costs[0].seconds / (2 * source.nbytes / seconds)


Text = tuple[list[int], list[int]]  # a prompt and its answer


def agreement(unquantized: Model, others: Sequence[Model], texts: Sequence[Text]) -> Work[dict[str, float]]:
    """Each precision's top-1 agreement with `unquantized`. Teacher-forced, so that one mismatch does not compound."""
    choices = {}
    for model in (unquantized, *others):
        yield Progress(f"Reading the answers with {model.quantization}")
        choices[model] = torch.cat([_top_choices(model, *text) for text in texts])
    return {model.quantization: float((choices[model] == choices[unquantized]).float().mean()) for model in others}


@torch.inference_mode()
def _top_choices(model: Model, prompt: list[int], answer: list[int]) -> Tensor:
    with closing(Runner(model, len(prompt) + len(answer))) as runner:
        return runner.logits(prompt, upload(answer[:-1], model.device)).argmax(1).cpu()
