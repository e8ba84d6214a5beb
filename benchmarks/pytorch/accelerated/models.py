"""The two models, as steps that a CUDA graph can hold: no shape depends on a value, and nothing waits for the host.

Their activations have time as the first axis, as cuDNN's LSTM and the decoder want it.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from benchmarks.pytorch.accelerated.compiling import region
from benchmarks.pytorch.accelerated.layout import LSTM, NEVER, head_weights, tagger_weights
from benchmarks.pytorch.accelerated.setup import Setup
from benchmarks.pytorch.bert import Block, PyTorchBert
from benchmarks.pytorch.tagger import Tuning, Yardstick
from cfie_jax.batching.batches import Batch
from cfie_jax.config.schema import ModelConfig
from cfie_jax.model.weights import BERT
from cfie_jax.pretrained.encoders import BertSpec


class Tagger(Yardstick):
    """`words`, the character CNN and `dglstm`."""

    fields = ("lengths", "tokens", "pos", "entity_tags", "deprels", "heads", "words", "tuned", "chars", "char_words")
    """Those of a batch that it reads."""
    vectors: Tensor

    def __init__(self, config: ModelConfig, weights: Mapping[str, Any], vectors: np.ndarray, setup: Setup) -> None:
        super().__init__(config, tagger_weights(weights), Tuning())
        self.register_buffer("vectors", torch.tensor(vectors))
        self._fp16_lstm, self._inputs = setup.fp16_lstm, region(Tagger._lstm_inputs, setup.compiled)

    def operands(self) -> list[Tensor]:
        """The weights that are rounded for products."""
        return [each for name, each in self.own.items() if name not in ("inputs/tuned", "inputs/chars/bias_2")]

    def encode(self, batch: Batch) -> tuple[Tensor, ...]:
        """What `nodes` needs."""
        s, rows = self._inputs(self, batch)
        return s, self._lstm(rows)

    def nodes(self, encoded: tuple[Tensor, ...], batch: Batch) -> dict[str, Tensor]:
        """Each head's input: [width, rows, features]."""
        config, (s, mixed) = self.config, encoded
        nodes = {"x": self._linear("edge/dense", self._dropout(mixed, config.hidden_dropout)), "s": s}
        for name, ids in (("pos", batch.pos), ("ner", batch.entity_tags)):
            if name in config.heads:
                nodes[name] = self._dropout(self._look_up(f"features/{name}", ids.T), config.input_dropout)
        return {name: nodes[name] for name in config.heads}

    def _lstm_inputs(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """S, and the rows that `layout` describes. In training the gathers are f32, since their gradients are sums."""
        config, kernel = self.config, self.own[f"{LSTM}0/input_kernel"]
        words = functional.embedding(batch.tuned, self.own["inputs/tuned"]) * (batch.tuned[:, None] > 0)
        table = torch.cat([words + functional.embedding(batch.words, self.vectors), self._chars(batch)], -1)
        s = functional.embedding(batch.tokens.T, table if self.training else table.to(kernel.dtype))
        if self.training:
            is_char = torch.arange(s.shape[-1], device=s.device) >= words.shape[1]
            s = s * (is_char | (torch.rand_like(s[..., :1]) >= config.word_dropout))
        s = self._dropout(s, config.input_dropout)
        parents = s.gather(0, batch.heads.T[..., None].expand_as(s)).to(kernel.dtype)
        s, deprels = s.to(kernel.dtype), self._look_up("edge/deprels", batch.deprels.T)[..., : config.feature_size]
        flags = kernel.shape[1] - 2 * s.shape[-1] - config.feature_size
        is_padding = ~real_tokens(batch)[..., None]
        return s, torch.cat([s, parents, deprels, is_padding.to(kernel.dtype).expand(-1, -1, flags)], -1)

    def _chars(self, batch: Batch) -> Tensor:
        """The CNN, once for each distinct word."""
        own, real = self.own, batch.chars[:, None] > 0
        embedded = functional.pad(self._look_up("inputs/chars/embedding", batch.chars), (0, 0, 1, 1))
        windows = torch.cat([embedded[:-2], embedded[1:-1], embedded[2:]], -1)
        hidden = functional.elu(torch.addmm(own["inputs/chars/bias_1"], windows, own["inputs/chars/kernel_1"])) * real
        taps = functional.pad(hidden @ own["inputs/chars/kernel_2"], (0, 0, 1, 1)).unflatten(1, (3, -1))
        before, middle, after = taps[..., : len(own["inputs/chars/bias_2"])].unbind(1)
        output = (before[:-2].float() + middle[1:-1] + after[2:]).masked_fill(~real, NEVER)
        pooled = output.new_full((batch.words.shape[0], output.shape[1]), NEVER)
        pooled = pooled.scatter_reduce(0, batch.char_words[:, None].expand_as(output), output, "amax")
        return functional.elu(pooled + own["inputs/chars/bias_2"])

    def _look_up(self, name: str, ids: Tensor) -> Tensor:
        """For a small table. In training it is a product, whose gradient needs no sort and no atomic sums."""
        table = self.own[name]
        if not self.training:
            return functional.embedding(ids, table)
        ids = ids.contiguous()[..., None]
        return ((ids == torch.arange(len(table), device=ids.device)) & (ids > 0)).to(table.dtype) @ table

    def _lstm(self, rows: Tensor) -> Tensor:
        """Both directions in one call. cuDNN wants its weights in one buffer: the kernels, and then the biases."""
        kernels = [self.own[f"{LSTM}{side}/{name}"] for side in (0, 1) for name in ("input_kernel", "kernel")]
        biases = [self.own[f"{LSTM}{side}/bias"] for side in (0, 1)]
        unused, dtype = torch.zeros_like(biases[0]), torch.float16 if self._fp16_lstm else rows.dtype
        parts = [*kernels, biases[0], unused, biases[1], unused]
        flat = torch.cat([each.flatten() for each in parts]).to(dtype).split([each.numel() for each in parts])
        weights = [flat[at].view_as(parts[at]) for at in (0, 1, 4, 5, 2, 3, 6, 7)]
        start = rows.new_zeros((2, rows.shape[1], kernels[1].shape[1]), dtype=dtype)
        outputs, _, _ = torch.lstm(
            rows.to(dtype),
            (start, start),
            weights,
            has_biases=True,
            num_layers=1,
            dropout=0.0,
            train=self.training,
            bidirectional=True,
            batch_first=False,
        )
        return outputs.to(rows.dtype)


class BertTagger(PyTorchBert):
    """One head on a tuned BERT. It has `Tagger`'s methods, and all its blocks share one compiled program."""

    fields = ("lengths", "tokens", "pieces", "piece_words")

    def __init__(self, config: ModelConfig, weights: Mapping[str, Any], spec: BertSpec, setup: Setup) -> None:
        own = {name: each for name, each in weights.items() if name.startswith(BERT)}
        super().__init__(config, own | head_weights(weights), Tuning(), spec)
        self._inputs = region(BertTagger._block_inputs, setup.compiled)
        self._block = region(Block.forward, setup.compiled)

    def operands(self) -> list[Tensor]:
        return [*self.blocks.parameters(), self.own["heads/x/kernel"], self.own["heads/x/bias"]]

    def encode(self, batch: Batch) -> tuple[Tensor, ...]:
        x, real = self._inputs(self, batch)
        for block in self.blocks:
            x = self._block(block, x, real)
        return (x,)

    def nodes(self, encoded: tuple[Tensor, ...], batch: Batch) -> dict[str, Tensor]:
        means = self._word_means(encoded[0], batch).transpose(0, 1).contiguous()
        return {"x": self._dropout(means, self.config.hidden_dropout)}

    def _block_inputs(self, batch: Batch) -> tuple[Tensor, Tensor]:
        x, real = self._embedded(batch)
        return x.to(self.own["heads/x/kernel"].dtype), real


Model = Tagger | BertTagger

_BOTH = {"scheme": "bio", "fusion": "sum", "crf": False, "label_names": False, "label_parts": False}
_TAGGER = {"encoder": "words", "edge": "dglstm", "edge_layers": 1, "bidirectional": True, "input_features": ()}
_BERT = {"tunes_bert": True, "reads_words": False, "edge": "none", "heads": ("x",), "bert_layers": (-1,)}


def make_model(
    config: ModelConfig, bert: BertSpec | None, weights: Mapping[str, Any], vectors: np.ndarray, setup: Setup
) -> Model:
    """In f32, on the CPU. It refuses a config that describes some other model."""
    for name, value in (_BOTH | (_BERT if bert else _TAGGER)).items():
        if getattr(config, name) != value:
            raise ValueError(f"The PyTorch yardstick needs model.{name} to be {value}, not {getattr(config, name)}.")
    return BertTagger(config, weights, bert, setup) if bert else Tagger(config, weights, vectors, setup)


def round_operands(model: Model) -> None:
    """From here on, the model computes in bf16."""
    for each in model.operands():
        each.data = each.data.bfloat16()


def real_tokens(batch: Batch) -> Tensor:
    """[width, rows]."""
    return torch.arange(batch.tokens.shape[1], device=batch.tokens.device)[:, None] < batch.lengths
