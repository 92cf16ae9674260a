"""What a comparison's models would cost to load, before any weights are downloaded."""

from collections.abc import Sequence
from dataclasses import replace

from specviz import drafters
from specviz.drafters.runtime import preview_drafter
from specviz.engine import hardware
from specviz.engine.models import checkpoint, sizing
from specviz.errors import SpecvizError, reason
from specviz.record.events import Preview, Work
from specviz.request.request import Request


def preview(request: Request, drafts: Sequence[str]) -> Work[list[Preview]]:
    """Previews of the target and then each drafter, from configs and tokenizers alone."""
    device = hardware.pick_device(request.loading.device, request.loading.quantization)
    budget, target = sizing.budget_bytes(device), (yield from checkpoint.inspect(request.target))
    precision = target.own_quantization or sizing.target_quantization(request.loading, device)
    used = target.weight_bytes(precision, device)
    previews = [Preview(request.target, target.parameters, used, used <= budget)]
    for spec in map(drafters.named, drafts):
        try:
            found = yield from preview_drafter(spec, request.loading, target)
            previews.append(replace(found, fits=not found.weight_bytes or used + found.weight_bytes <= budget))
        except SpecvizError as error:
            previews.append(Preview(spec.name, fits=False, error=reason(error)))
    return previews
