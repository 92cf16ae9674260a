"""Splits fused MoE experts into ordinary linear layers, which can be quantized and packed like any other.

transformers keeps all of a layer's experts in one tensor, and multiplies by it directly.
"""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn


class Experts(nn.Module):
    """Replaces the fused module `whole`, and takes over its weights."""

    def __init__(self, whole: Any) -> None:
        super().__init__()
        self.matmuls = nn.ModuleList()  # [matmul][expert]
        for name, weights in self.matrices(whole).items():
            path, _, attribute = name.rpartition(".")
            self.matmuls.append(_layers(weights, getattr(whole, f"{name}_bias", None)))
            delattr(whole.get_submodule(path), attribute)
        self.rest = whole  # the activation, and any norm

    @staticmethod
    def matrices(whole: Any) -> dict[str, Tensor]:
        """The fused module's weight matrices by name, each as [experts, outputs, inputs]."""
        names = ("gate_up_proj" if getattr(whole, "has_gate", True) else "up_proj", "down_proj")
        transposed = getattr(whole, "is_transposed", False)
        return {name: getattr(whole, name).data.mT if transposed else getattr(whole, name).data for name in names}

    def forward(self, x: Tensor, top_k_index: Tensor, top_k_weights: Tensor) -> Tensor:
        """A row's expert outputs are summed in index order, so its result does not depend on the other rows."""
        rows_in, total = x.flatten(0, -2), torch.zeros_like(x).flatten(0, -2)
        for expert, layers in self._each(top_k_index.unique().tolist()):
            rows, ranks = torch.where(top_k_index == expert)
            result = self.expert(rows_in[rows], *layers)
            if getattr(self.rest, "has_post_expert_norm", False):
                result = self.rest._apply_post_expert_norm(result, torch.full_like(rows, expert))
            total.index_add_(0, rows, (result * top_k_weights[rows, ranks, None]).to(total.dtype))
        return total.view(x.shape)

    def expert(self, x: Tensor, *layers: nn.Module) -> Tensor:
        rest, (up, down) = self.rest, layers
        if not getattr(rest, "has_gate", True):
            return down(rest.act_fn(up(x)))
        if hasattr(rest, "_apply_gate"):
            return down(rest._apply_gate(up(x)))
        gate, inner = up(x).chunk(2, -1)
        return down(rest.act_fn(gate) * inner)

    def _each(self, experts: list[int]) -> Iterator[tuple[int, list[nn.Module]]]:
        """Yields (expert, its layers). An index past the last expert means no expert, and is skipped."""
        matmuls: Any = self.matmuls
        return ((expert, [each[expert] for each in matmuls]) for expert in experts if expert < len(matmuls[0]))


class Llama4Experts(Experts):
    @staticmethod
    def matrices(whole: Any) -> dict[str, Tensor]:
        return {name: weights.mT for name, weights in Experts.matrices(whole).items()}

    def forward(self, x: Tensor) -> Tensor:  # type: ignore[override]
        """`x` holds every row for each expert in turn, as zeros where the expert was not chosen."""
        shares = x.view(self.rest.num_experts, -1, x.shape[-1])
        results = torch.zeros_like(shares)
        for expert, layers in self._each(shares.flatten(1).any(1).nonzero()[:, 0].tolist()):
            results[expert] = self.expert(shares[expert], *layers)
        return results.view(x.shape)


class DbrxExperts(Experts):
    @staticmethod
    def matrices(whole: Any) -> dict[str, Tensor]:
        mlp, shape = whole.mlp, (whole.num_experts, whole.ffn_hidden_size, whole.hidden_size)
        gate, up, down = (weights.data.view(shape) for weights in (mlp.w1, mlp.v1, mlp.w2))
        return {"mlp.w1": gate, "mlp.v1": up, "mlp.w2": down.mT}

    def expert(self, x: Tensor, *layers: nn.Module) -> Tensor:
        gate, up, down = layers
        return down(self.rest.mlp.activation_fn(gate(x)) * up(x))


class JetMoeExperts(Experts):
    @staticmethod
    def matrices(whole: Any) -> dict[str, Tensor]:
        return {"weight": whole.weight.data}

    def forward(self, x: Tensor, counts: list[int]) -> Tensor:  # type: ignore[override]
        """One matmul, on rows that are sorted by their expert."""
        shares, chosen = x.split(counts), [expert for expert, count in enumerate(counts) if count]
        return torch.cat([layer(shares[expert]) for expert, (layer,) in self._each(chosen)])


class InklingSharedExperts(Experts):
    @staticmethod
    def matrices(whole: Any) -> dict[str, Tensor]:
        return {name: getattr(whole, name).data for name in ("gate_proj", "up_proj", "down_proj")}

    def forward(self, x: Tensor, gammas: Tensor) -> Tensor:  # type: ignore[override]
        """Every row goes to every expert, weighted by `gammas` [rows, experts]."""
        gammas, total = gammas.reshape(*x.shape[:-1], -1), torch.zeros_like(x)
        for expert, (gate, up, down) in self._each(list(range(gammas.shape[-1]))):
            total += down(self.rest.act_fn(gate(x)) * up(x) * gammas[..., expert, None])
        return total


OUTSIDE_THE_COMMON_INTERFACE: dict[str, type[Experts]] = {
    "LongcatFlashExperts": Experts,
    "Llama4TextExperts": Llama4Experts,
    "DbrxExperts": DbrxExperts,
    "JetMoeParallelExperts": JetMoeExperts,
    "InklingSharedExperts": InklingSharedExperts,
}


def fused_matrices(network: nn.Module) -> list[Tensor]:
    return [weights for _, whole, kind in _fused(network) for weights in kind.matrices(whole).values()]


def split(network: nn.Module) -> None:
    for name, whole, kind in _fused(network):
        network.set_submodule(name, kind(whole))


def _fused(network: nn.Module) -> list[tuple[str, nn.Module, type[Experts]]]:
    found = []
    for name, module in network.named_modules():
        common = hasattr(module, "is_transposed") and isinstance(getattr(module, "down_proj", None), nn.Parameter)
        if kind := OUTSIDE_THE_COMMON_INTERFACE.get(type(module).__name__, Experts if common else None):
            found.append((name, module, kind))
    return found


def _layers(weights: Tensor, biases: Tensor | None) -> nn.ModuleList:
    layers = nn.ModuleList()
    for expert, weight in enumerate(weights):
        layer = nn.Linear(weight.shape[1], len(weight), bias=False, device="meta")
        layer.weight = nn.Parameter(weight, requires_grad=False)
        if biases is not None:
            layer.bias = nn.Parameter(biases.data[expert], requires_grad=False)
        layers.append(layer)
    return layers
