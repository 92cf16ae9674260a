"""DSpark's network: DFlash's, and the Markov head."""

from pathlib import Path

import torch
from torch import Tensor, nn

from specviz.drafters.dflash.runtime import RescoringHead
from specviz.drafters.dspark import DSparkConfig
from specviz.engine.model import Taps


class DSparkHead(RescoringHead):
    def __init__(self, config: DSparkConfig, taps: Taps, target_size: int) -> None:
        super().__init__(config, taps, target_size)
        with torch.device("meta"):
            markov = self.network.markov_head = nn.Module()
            markov.markov_w1 = nn.Embedding(config.vocab_size, config.markov_rank)
            markov.markov_w2 = nn.Linear(config.markov_rank, self.network.lm_head.out_features, bias=False)

    def load(self, folder: Path) -> None:
        weights = self._weights(folder)
        self._assign({name: held for name, held in weights.items() if not name.startswith("confidence_head.")})

    def rescore(self, state: Tensor, logits: Tensor, previous: Tensor) -> Tensor:
        markov = self.network.markov_head
        return logits + self.in_target_vocabulary(markov.markov_w2(markov.markov_w1(previous)).float())
