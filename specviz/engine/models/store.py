"""Keeps models loaded between races, and evicts the least recently used to stay within the memory budget."""

import gc
import hashlib
from collections import OrderedDict
from collections.abc import Sequence
from pathlib import Path

import torch

from specviz.engine import hardware
from specviz.engine.model import Model
from specviz.engine.models import checkpoint, hub, load, sizing
from specviz.engine.models.checkpoint import Checkpoint
from specviz.engine.models.quantized import BITSANDBYTES, DEQUANTIZED
from specviz.engine.models.shared_work import SharedWork
from specviz.engine.paths import tune
from specviz.engine.paths.cpu import prepare
from specviz.engine.paths.cuda.graphs import drop_spare_caches
from specviz.errors import ModelChanged, SpecvizError
from specviz.host import machine
from specviz.host.machine import GIGABYTE
from specviz.record.events import Progress, Work
from specviz.settings import Loading

MOST_MODELS = 8
# File name prefixes. Shards can have any name, and are found through their index.
WEIGHT_FILES = ("model", "pytorch", "config", "generation")
TEXT_FILES = ("tokenizer", "chat_template", "special_tokens", "added_tokens", "vocab", "merges")


class NoRoom(SpecvizError):
    """The model does not fit in memory now. It may fit once other models can be evicted."""


class ModelStore:
    def __init__(self) -> None:
        self.preparer = prepare.Preparer()
        self._models: OrderedDict[tuple, Model] = OrderedDict()
        self._shared = SharedWork()

    def __len__(self) -> int:
        return len(self._models)

    def holds(self, name: str, revision: str | None) -> bool:
        """Whether that model is loaded, at any precision."""
        identity = _identity(name)
        return any(key[0] == identity or model.revision == revision for key, model in self._models.items())

    def target(self, name: str, loading: Loading, warm: bool = True) -> Work[Model]:
        device = hardware.pick_device(loading.device, loading.quantization)
        quantization = sizing.target_quantization(loading, device)
        return (yield from self._get(name, loading.revisions.get(name), quantization, device, [], warm, None))

    def draft(
        self,
        name: str,
        loading: Loading,
        beside: Model | None,
        rivals: Sequence[Model] = (),
        warm: bool = True,
        folder: Path | None = None,
    ) -> Work[Model]:
        """Loads a draft model without evicting the target (`beside`) or `rivals`. With no target, `auto` is "none"."""
        device = hardware.pick_device(loading.device, loading.quantization)
        device = beside.device if beside and device.type == "cuda" else device
        quantization = sizing.draft_quantization(loading, beside.quantization if beside else "none", device)
        others = list({beside, *rivals}) if beside else []
        return (yield from self._get(name, loading.revisions.get(name), quantization, device, others, warm, folder))

    def clear(self) -> None:
        self._models.clear()
        self.release_memory()

    def release_memory(self) -> None:
        for model in self._models.values():
            drop_spare_caches(model.path)
        gc.collect()
        if torch.cuda.is_initialized():
            torch.cuda.empty_cache()

    def _get(
        self,
        name: str,
        revision: str | None,
        quantization: str,
        device: torch.device,
        beside: list[Model],
        warm: bool,
        folder: Path | None,
    ) -> Work[Model]:
        """The model, loaded if need be. Raises `ModelChanged` if `revision` is given and is no longer available."""
        placed = (quantization, device.type, device.index or 0)
        pinned = (key for key, model in self._models.items() if model.revision == revision and key[1:] == placed)
        key = next(pinned, None) or (_identity(name), *placed)

        def add() -> Work[None]:
            model = yield from self._load(name, quantization, device, beside, folder)
            if _identity(name) != key[0]:
                raise ModelChanged(name)
            self._models[key] = model

        yield from self._shared.do(key, add, done=lambda: key in self._models)
        self._models.move_to_end(key)
        model = self._models[key]
        if revision not in (None, model.revision):
            raise ModelChanged(name)
        if warm:
            yield from self._shared.do(model, lambda: tune.warm_up(model), done=lambda: bool(model.pass_costs))
        return model

    def _load(
        self, name: str, quantization: str, device: torch.device, beside: list[Model], folder: Path | None
    ) -> Work[Model]:
        yield Progress(f"Looking up {name}")
        found = yield from checkpoint.inspect(name, folder)
        needed, in_use = found.weight_bytes(quantization, device), sum(model.resident_bytes for model in beside)
        budget = sizing.budget_bytes(torch.device("cuda") if beside and sizing.has_own_memory(device) else device)
        if needed + in_use > budget:
            others = f" beside the target's {in_use / GIGABYTE:.1f} GB" if beside else ""
            raise NoRoom(
                f"Not enough memory for {name}: its weights need {needed / GIGABYTE:.1f} GB{others}, and the bound is "
                f"{budget / GIGABYTE:.1f} GB. Choose a smaller model, or raise SPECVIZ_MEMORY_GB."
            )
        at_once = found.footprint.loading_bytes() if device.type == "cpu" else 0
        if at_once and at_once + in_use > (memory := machine.memory_bytes()):
            raise SpecvizError(
                f"Not enough memory for {name}: {at_once / GIGABYTE:.1f} GB of its weights must be read whole before "
                f"they can be packed, and this machine has {(memory - in_use) / GIGABYTE:.1f} GB for them. Choose a "
                "smaller model."
            )
        folder = found.folder if hub.has_all_weights(found.folder) else (yield from hub.fetch(name))
        self._evict(sizing.eviction_budget(budget, needed + in_use, device) - needed, device, keep=beside)
        yield Progress(f"Loading {name}")
        model = yield from self._place(found, folder, found.own_quantization or quantization, device)
        model.revision = revision_of(folder)
        return model

    def _place(self, found: Checkpoint, folder: Path, quantization: str, device: torch.device) -> Work[Model]:
        size = found.weight_bytes(quantization, device)

        def loaded(quantized_to: str, onto: torch.device, as_saved: bool) -> Model:
            network = load.load_network(found, folder, quantized_to, onto, as_saved)
            return load.as_model(found.name, network, found.vocabulary, quantization, size)

        def as_saved() -> Model:
            return loaded("none", torch.device("cpu"), as_saved=True)

        if device.type == "cpu" and quantization in ("none", *BITSANDBYTES, *DEQUANTIZED):
            return (yield from self.preparer.prepare(as_saved, quantization, _fingerprint(folder, WEIGHT_FILES)))
        if device.type == "mps" and quantization in BITSANDBYTES:  # bitsandbytes has no fast kernel there
            model = as_saved()
            yield from prepare.unpack(model)
            torch.nn.Module.to(model.network, device, hardware.compute_dtype(device))  # transformers' `to` may refuse
            model.device = next(model.network.parameters()).device
            return model
        model = loaded(quantization, device, as_saved=False)
        if quantization in DEQUANTIZED:
            model.fallbacks.append(
                f"{quantization} is held at 16 bits, as its kernels would have to be fetched from the Hub"
            )
        return model

    def _evict(self, room: float, device: torch.device, keep: list[Model]) -> None:
        if machine.on_zero_gpu():  # models loaded at start-up cannot be reloaded there
            return
        before, own = len(self._models), sizing.has_own_memory(device)
        for key in list(self._models):
            used = sum(
                model.resident_bytes for model in self._models.values() if sizing.has_own_memory(model.device) == own
            )
            if (used > room or len(self._models) >= MOST_MODELS) and self._models[key] not in keep:
                del self._models[key]
        if len(self._models) < before:
            self.release_memory()


def _identity(name: str) -> tuple:
    """A cache key. For a local folder it includes the revision, so that changed files count as another model."""
    folder = hub.local_folder(name)
    return (name,) if folder is None else (folder, revision_of(folder))


def revision_of(folder: Path) -> str:
    return hashlib.sha256(repr(_fingerprint(folder, WEIGHT_FILES + TEXT_FILES)).encode()).hexdigest()


def _fingerprint(folder: Path, beginnings: tuple[str, ...]) -> tuple:
    """Paths, sizes and times of the model's files. ctime is included because a copy can have any mtime."""
    files = {file for file in folder.iterdir() if file.name.startswith(beginnings) or file.suffix == ".safetensors"}
    files |= {folder / shard for whole in hub.WEIGHTS for shard in hub.shards(folder, whole)}
    stats = {str(file.resolve()): file.stat() for file in sorted(files) if file.exists()}
    return tuple((path, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for path, stat in stats.items())
