"""CFIE's tagger in PyTorch, as the yardstick: `words` + `dglstm`, sum fusion, scope `parent`, site `edge`.

It takes our batches and our weights. It shares our savings wherever PyTorch can express them, and uses
its dynamic shapes besides: filler rows and unused words are cut off, and the heads see real tokens only.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from cfie_jax.batching.batches import Batch
from cfie_jax.config.schema import ModelConfig, TrainConfig


@dataclass(frozen=True)
class Tuning:
    """The choices that the benchmark tries, to keep the fastest."""

    packed: bool = False
    """One bidirectional `nn.LSTM` on packed sequences, or two on padded ones, one of them reversed."""
    char_lookup: bool = True
    """The first convolution as a look-up, as ours is, or as a matrix product."""
    copies: int = 128
    """Masked copies in one call of the LSTM."""
    compiled: bool = False
    """`torch.compile` on the layers that it can take: it cannot take `nn.LSTM`."""


def trimmed(batch: Batch, least: int = 0) -> Batch:
    """A one-shard batch without its filler rows and unused slots. No axis is cut to less than `least`."""
    room = 0 if batch.pieces is None else (batch.piece_words >= 0).sum(1).max()
    used = np.count_nonzero(batch.lengths), batch.lengths.max(), batch.tokens.max() + 1, room
    rows, width, words, room = (max(each, least) for each in used)
    chars = np.flatnonzero(batch.chars).max(initial=-2) + 2
    cuts = {"words": words, "tuned": words, "chars": chars, "char_words": chars, "arguments": rows, "lengths": rows}
    places: dict[str, Any] = {name: np.s_[:end] for name, end in cuts.items()}
    places |= dict.fromkeys(("pieces", "piece_words"), np.s_[:rows, :room])
    given = {name: value for name, value in batch._asdict().items() if value is not None}
    return batch._replace(**{name: value[places.get(name, np.s_[:rows, :width])] for name, value in given.items()})


def to_tensors(batch: Batch, device: torch.device) -> Batch:
    """A one-shard batch without its filler. The lengths stay on the CPU, where packing needs them."""
    batch = trimmed(batch)
    arrays = {name: value for name, value in batch._asdict().items() if name != "lengths" and value is not None}
    joined = sent(torch.as_tensor(np.concatenate([each.ravel() for each in arrays.values()])), device).long()
    parts = joined.split([each.size for each in arrays.values()])
    tensors = {name: part.view(each.shape) for (name, each), part in zip(arrays.items(), parts, strict=True)}
    return Batch(lengths=torch.as_tensor(batch.lengths).long(), **tensors)


def sent(tensor: Tensor, device: torch.device) -> Tensor:
    """Through pinned memory, so that the host does not wait for a GPU."""
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor


def real_slots(batch: Batch) -> Tensor:
    """Where the real tokens are in a flattened batch. Indexing by a mask would make the host wait for their count."""
    real = np.arange(batch.tokens.shape[1]) < batch.lengths.numpy()[:, None]
    return sent(torch.as_tensor(np.flatnonzero(real)), batch.tokens.device)


def taken(x: Tensor, slots: Tensor) -> Tensor:
    return x.flatten(0, 1).index_select(0, slots.flatten()).unflatten(0, slots.shape)


class Yardstick(nn.Module):
    """A model that holds our weights under their names. Called, it gives each head's logits for the real units."""

    def __init__(self, config: ModelConfig, weights: Mapping[str, Any], tuning: Tuning) -> None:
        super().__init__()
        self.config, self.tuning = config, tuning
        self.own = nn.ParameterDict({name: torch.tensor(np.asarray(value)) for name, value in weights.items()})

    def penalty(self) -> Tensor | float:
        """The pooling penalty of the last forward pass."""
        return 0.0

    def _compiled(self, function: Callable) -> Callable:
        return torch.compile(function, dynamic=True) if self.tuning.compiled else function

    def _linear(self, name: str, x: Tensor) -> Tensor:
        return functional.linear(x, self.own[f"{name}/kernel"].T, self.own[f"{name}/bias"])

    def _dropout(self, x: Tensor, rate: float) -> Tensor:
        return functional.dropout(x, rate, self.training)


class PyTorchTagger(Yardstick):
    def __init__(self, config: ModelConfig, weights: Mapping[str, Any], tuning: Tuning, lstm_in: str = "edge") -> None:
        super().__init__(config, {name: each for name, each in weights.items() if "/directions/" not in name}, tuning)
        given = {name: torch.tensor(np.asarray(each)) for name, each in weights.items() if "/directions/" in name}
        self._convolve = self._compiled(self._convolutions)
        sizes = [len(given[f"{lstm_in}/layers/0/directions/0/{name}"]) for name in ("input_kernel", "kernel")]
        self.lstms = nn.ModuleList(
            [nn.LSTM(*sizes, bidirectional=True)] if tuning.packed else [nn.LSTM(*sizes), nn.LSTM(*sizes)]
        )
        for index in range(2):
            lstm, suffix = (self.lstms[0], "_reverse" * index) if tuning.packed else (self.lstms[index], "")
            ours = f"{lstm_in}/layers/0/directions/{index}"
            with torch.no_grad():
                getattr(lstm, f"weight_ih_l0{suffix}").copy_(given[f"{ours}/input_kernel"].T)
                getattr(lstm, f"weight_hh_l0{suffix}").copy_(given[f"{ours}/kernel"].T)
                getattr(lstm, f"bias_ih_l0{suffix}").copy_(given[f"{ours}/bias"])
                getattr(lstm, f"bias_hh_l0{suffix}").zero_().requires_grad_(False)

    def forward(self, batch: Batch, vectors: Tensor) -> dict[str, Tensor]:
        s, rows, real = self._rows(batch, vectors)
        return self._branches(s, self._lstm(rows, batch.lengths), real, batch)

    def counterfactual(self, batch: Batch, vectors: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Y, Y* and W x*. Tokens with one parent share a masked copy, and the copies run in batches."""
        s, rows, real = self._rows(batch, vectors)
        mixed = self._lstm(rows, batch.lengths)
        branches = self._branches(s, mixed, real, batch)
        width = rows.shape[1]
        sentence, token = (batch.heads != torch.arange(width, device=real.device)).nonzero(as_tuple=True)
        parents, copy_of = (sentence * width + batch.heads[sentence, token]).unique(return_inverse=True)
        for start in range(0, len(parents), self.tuning.copies):
            chunk = parents[start : start + self.tuning.copies]
            copies = rows[chunk // width]
            copies[torch.arange(len(chunk), device=real.device), chunk % width] = 0
            outputs = self._lstm(copies, batch.lengths[(chunk // width).cpu()])
            here = (copy_of >= start) & (copy_of < start + len(chunk))
            mixed[sentence[here], token[here]] = outputs[copy_of[here] - start, token[here]]
        x_star = self._linear("heads/x", self._linear("edge/dense", taken(mixed, real)))
        x, context = branches.pop("x"), total(branches)
        return x + context, x_star + context, x_star

    def _words(self, batch: Batch, vectors: Tensor) -> Tensor:
        words = functional.embedding(batch.tokens, self._look_up("inputs/tuned", batch.tuned) + vectors[batch.words])
        if self.training:
            words = words * (torch.rand(*words.shape[:2], 1, device=words.device) >= self.config.word_dropout)
        return words

    def _rows(self, batch: Batch, vectors: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        words = self._words(batch, vectors)
        parts = [words, functional.embedding(batch.tokens, self._chars(batch))] if self.config.char_size else [words]
        s = self._dropout(torch.cat(parts, -1), self.config.input_dropout)
        parents = s.gather(1, batch.heads[..., None].expand_as(s))
        return s, torch.cat([s, parents, self._look_up("edge/deprels", batch.deprels)], -1), real_slots(batch)

    def _chars(self, batch: Batch) -> Tensor:
        """The CNN, once for each distinct word, over the same unpadded run of characters as ours."""
        output = self._convolve(batch.chars)
        pooled = output.new_full((len(batch.words), output.shape[1]), -1e4)
        pooled = pooled.scatter_reduce(0, batch.char_words[:, None].expand_as(output), output, "amax")
        return functional.elu(pooled + self.own["inputs/chars/bias_2"])

    def _convolutions(self, chars: Tensor) -> Tensor:
        own = {name: self.own[f"inputs/chars/{name}"] for name in ("embedding", "kernel_1", "kernel_2")}
        table = functional.pad(own["embedding"][1:], (0, 0, 1, 0))
        windows, real = functional.pad(chars, (1, 1)).unfold(0, 3, 1), chars[:, None] > 0
        if self.tuning.char_lookup:
            shifted = windows + len(table) * torch.arange(3, device=table.device)
            hidden = functional.embedding_bag(shifted, (table @ own["kernel_1"]).flatten(0, 1), mode="sum")
        else:
            hidden = functional.embedding(windows, table).flatten(1) @ own["kernel_1"].flatten(0, 1)
        hidden = functional.elu(hidden + self.own["inputs/chars/bias_1"]) * real
        before, middle, after = functional.pad(hidden @ own["kernel_2"], (0, 0, 1, 1)).chunk(3, 1)
        return (before[:-2] + middle[1:-1] + after[2:]).masked_fill(~real, -1e4)

    def _lstm(self, rows: Tensor, lengths: Tensor) -> Tensor:
        width = rows.shape[1]
        if self.tuning.packed:
            packed = nn.utils.rnn.pack_padded_sequence(rows, lengths, batch_first=True, enforce_sorted=False)
            return nn.utils.rnn.pad_packed_sequence(self.lstms[0](packed)[0], True, total_length=width)[0]
        mirror, each = (lengths.numpy() - 1 - np.arange(width)[:, None]) % width, np.arange(len(rows))
        there, back = sent(torch.as_tensor(np.stack([each * width + mirror, mirror * len(rows) + each])), rows.device)
        backward = taken(self.lstms[1](taken(rows, there))[0], back)
        return torch.cat([self.lstms[0](rows.transpose(0, 1))[0], backward], -1).transpose(0, 1)

    def _branches(self, s: Tensor, mixed: Tensor, real: Tensor, batch: Batch) -> dict[str, Tensor]:
        x = self._linear("edge/dense", self._dropout(taken(mixed, real), self.config.hidden_dropout))
        nodes = {"x": x, "s": taken(s, real)}
        for name, ids in (("pos", batch.pos), ("ner", batch.entity_tags)):
            if name in self.config.heads:
                embedded = self._look_up(f"features/{name}", taken(ids, real))
                nodes[name] = self._dropout(embedded, self.config.input_dropout)
        return {name: self._linear(f"heads/{name}", nodes[name]) for name in self.config.heads}

    def _look_up(self, name: str, ids: Tensor) -> Tensor:
        return functional.embedding(ids, self.own[name]) * (ids[..., None] > 0)


def total(branches: Mapping[str, Tensor]) -> Tensor:
    first, *others = branches.values()
    return sum(others, first)


class PyTorchTrainer:
    """Eq. 2, clipping and fused AdamW."""

    def __init__(self, model: Yardstick, train: TrainConfig) -> None:
        self.model, self._train = model.train(), train
        self._weights = [each for each in model.parameters() if each.requires_grad]
        self._optimiser = torch.optim.AdamW(
            self._weights, train.learning_rate, weight_decay=train.weight_decay, fused=True
        )

    def step(self, batch: Batch, tags: np.ndarray, vectors: Tensor) -> Tensor:
        gold = sent(torch.as_tensor(tags[np.arange(tags.shape[1]) < batch.lengths[:, None]]).long(), vectors.device)
        branches = self.model(to_tensors(batch, vectors.device), vectors)
        loss = functional.cross_entropy(total(branches), gold)
        for logits in branches.values() if self._train.branch_weight else ():
            loss = loss + self._train.branch_weight * functional.cross_entropy(logits, gold)
        if self._train.pooling_penalty:
            loss = loss + self._train.pooling_penalty * self.model.penalty()
        self._optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(self._weights, self._train.clip)
        self._optimiser.step()
        return loss.detach()
