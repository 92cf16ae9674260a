"""Picks the fastest path that passes the checks on this model and device, and records why others were skipped."""

import torch

from specviz.engine.model import Model, Path
from specviz.engine.paths import costs, llama
from specviz.engine.paths.check import Mismatch, Reference, fallback_reason
from specviz.engine.paths.cuda import support
from specviz.engine.paths.cuda.graphs import GraphedPath
from specviz.engine.paths.cuda.static import StaticPath
from specviz.errors import SpecvizError
from specviz.record.events import Progress, Work


def warm_up(model: Model) -> Work[None]:
    """Finishes setting a model up. This needs the real device, which on ZeroGPU exists only inside a GPU call."""
    if not model.tuned:
        yield from tune(model)
    if not model.pass_costs:
        yield from costs.refresh(model)


@torch.inference_mode()
def tune(model: Model) -> Work[None]:
    """Sets `model.path` to the fastest GPU path that passes, or checks the current one. For CPUs, see `cpu.prepare`."""
    try:
        reference = Reference(model)
    except Exception as error:
        raise SpecvizError(f"{model.name} does not run on text alone: {fallback_reason(error)}.") from None
    skipped: list[str] = []
    path: Path
    candidates = [("fused kernels", _fused), ("CUDA graphs", _static)] if model.device.type == "cuda" else []
    for fallback, build in candidates:
        yield Progress(f"Tuning {model.name}")
        try:
            path = graphed = build(model)
            reference.check(path)
            skipped += graphed.fallbacks
            break
        except Exception as error:
            skipped.append(f"{fallback}: {fallback_reason(error)}")
    else:
        path = model.path
        try:
            reference.check(path)
        except Exception as error:
            raise SpecvizError(
                f"{model.name} cannot roll back after a rejected draft token: {fallback_reason(error)}."
            ) from None
    model.path, model.tuned = path, True
    model.fallbacks += skipped


def _fused(model: Model) -> GraphedPath:
    _require_one_device(model)
    if not llama.applies(model.network):
        raise Mismatch("not a Llama-shaped model")
    if obstacle := support.triton_obstacle():
        raise Mismatch(obstacle)
    from specviz.engine.paths.cuda.fused import FusedPath  # needs Triton, which not every install has

    return FusedPath(model.network)


def _static(model: Model) -> GraphedPath:
    _require_one_device(model)
    return StaticPath(model.network)


def _require_one_device(model: Model) -> None:
    if len({parameter.device for parameter in model.network.parameters()}) > 1:
        raise Mismatch("the model is spread over several devices")
