"""The tagger on a tuned BERT, in PyTorch: one product for queries, keys and values, SDPA, and no spare padding."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.pytorch.tagger import Tuning, Yardstick, real_slots, taken
from cfie_jax.batching.batches import Batch
from cfie_jax.config.schema import ModelConfig
from cfie_jax.model.weights import BERT
from cfie_jax.pretrained.encoders import BertSpec

_BLOCKS = f"{BERT}blocks/"


class Block(nn.Module):
    def __init__(self, spec: BertSpec, weights: Mapping[str, np.ndarray]) -> None:
        super().__init__()
        self.spec = spec
        self.own = nn.ParameterDict({name: torch.tensor(each.T.copy()) for name, each in weights.items()})

    def forward(self, x: Tensor, real: Tensor) -> Tensor:
        spec, rate = self.spec, self.spec.attention_dropout * self.training
        query, key, value = self._linear("query_key_value", x).unflatten(-1, (3, spec.heads, -1)).permute(2, 0, 3, 1, 4)
        attended = functional.scaled_dot_product_attention(query, key, value, real[:, None, None], rate)
        x = self._added("attended", x, attended.transpose(1, 2).flatten(2))
        return self._added("output", x, functional.gelu(self._linear("inner", x)))

    def _linear(self, name: str, x: Tensor) -> Tensor:
        return functional.linear(x, self.own[f"{name}/kernel"], self.own[f"{name}/bias"])

    def _added(self, name: str, x: Tensor, inner: Tensor) -> Tensor:
        x = x + functional.dropout(self._linear(name, inner), self.spec.hidden_dropout, self.training)
        scale, bias = self.own[f"{name}_norm/scale"], self.own[f"{name}_norm/bias"]
        return functional.layer_norm(x, scale.shape, scale, bias, self.spec.epsilon)


class PyTorchBert(Yardstick):
    """For sentences within the position limit. `bert_precision=bf16` is autocast here."""

    def __init__(self, config: ModelConfig, weights: Mapping[str, Any], tuning: Tuning, spec: BertSpec) -> None:
        super().__init__(config, {name: each for name, each in weights.items() if _BLOCKS not in name}, tuning)
        stacked = {name.removeprefix(_BLOCKS): np.asarray(each) for name, each in weights.items() if _BLOCKS in name}
        layers = range(len(stacked["inner/bias"]))
        self.blocks = nn.ModuleList([Block(spec, {name: each[at] for name, each in stacked.items()}) for at in layers])
        self.spec, self._block = spec, self._compiled(Block.forward)

    def forward(self, batch: Batch, vectors: Tensor) -> dict[str, Tensor]:
        x, real = self._embedded(batch)
        with torch.autocast(vectors.device.type, torch.bfloat16, self.config.bert_precision == "bf16"):
            for block in self.blocks:
                x = self._block(block, x, real)
        means = taken(self._word_means(x, batch), real_slots(batch))
        return {"x": self._linear("heads/x", self._dropout(means, self.config.hidden_dropout))}

    def _embedded(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The first block's input, with the two special pieces, and which of its slots are real."""
        spec, own, device = self.spec, self.own, batch.pieces.device
        ends = 1 + (batch.piece_words >= 0).sum(1, keepdim=True)
        slots = torch.arange(batch.pieces.shape[1] + 2, device=device)
        pieces = functional.pad(batch.pieces, (1, 1), value=spec.cls).masked_fill(slots >= ends, spec.sep)
        x = functional.embedding(pieces, own[f"{BERT}pieces"]) + own[f"{BERT}positions"][: len(slots)]
        x = functional.layer_norm(
            x + own[f"{BERT}segment"], (spec.size,), own[f"{BERT}norm/scale"], own[f"{BERT}norm/bias"], spec.epsilon
        )
        return self._dropout(x, spec.hidden_dropout), slots <= ends

    def _word_means(self, x: Tensor, batch: Batch) -> Tensor:
        words = torch.arange(batch.tokens.shape[1], device=x.device)
        owns = (batch.piece_words[:, None] == words[:, None]).to(x.dtype)
        return (owns / owns.sum(-1, keepdim=True).clamp(min=1)) @ x[:, 1:-1]
