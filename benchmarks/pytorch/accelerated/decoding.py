"""The best valid BIO sequence and its spans' confidences, on the device and in few kernels.

A sequence is a chain of segments, each a span or one O. Only the search for the best segment that ends at each token
goes token by token. The chain is then followed from the sentence's end in a logarithmic number of steps.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from benchmarks.pytorch.accelerated.compiling import region

_COMPILED_STEPS = 8
"""The tokens that one call of the compiled search takes, so that it can fuse their kernels."""


class Decoder:
    """Kind 0 of segment is O, which cannot continue, and kind 1 + k is a span of label k."""

    def __init__(self, bias: Tensor, compiled: bool) -> None:
        """`bias` is added to the scores, and has one number for each tag."""
        self._bias, self._steps = bias, _COMPILED_STEPS if compiled else 1
        self._by_kind, self._search = region(Decoder._scores_by_kind, compiled), region(_search, compiled)
        self._segments = region(_best_segments, compiled)

    def __call__(self, scores: Tensor, lengths: Tensor) -> Tensor:
        """From [width, rows, tags or more] to the [3, rows, width or more] floats that `spans_of` reads."""
        spare = -len(scores) % self._steps
        begins, continues, norms = self._by_kind(
            self, functional.pad(scores, (0, 0) * 2 + (0, spare)) if spare else scores
        )
        behind, found = torch.full_like(begins[0], -torch.inf), []
        for chunk in zip(begins.split(self._steps), continues.split(self._steps), strict=True):
            ending, behind = self._search(*chunk, behind)
            found.append(ending)
        kinds, starts, confidences = self._segments(torch.cat(found), begins, continues, norms)
        return torch.stack([(kinds * _in_chain(starts, lengths)).float(), starts.float(), confidences])

    def _scores_by_kind(self, scores: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The scores of beginning and of continuing each kind, and the softmax's logarithmic denominators."""
        scores = scores[..., : len(self._bias)] + self._bias
        begins = torch.cat([scores[..., :1], scores[..., 1::2]], -1)
        return begins, functional.pad(scores[..., 2::2], (1, 0), value=-torch.inf), scores.logsumexp(-1, keepdim=True)


def _search(begins: Tensor, continues: Tensor, behind: Tensor) -> tuple[Tensor, Tensor]:
    """Viterbi's steps: for each token and kind, the best path that ends so, less the best path to the token before.

    `behind` is how far each kind's path is behind the best one, before these tokens and, as returned, after them.
    """
    found = []
    for begin, more in zip(begins.unbind(), continues.unbind(), strict=True):
        found.append(torch.maximum(begin, behind + more))
        behind = found[-1] - found[-1].amax(-1, keepdim=True)
    return torch.stack(found) if len(found) > 1 else found[0][None], behind


def _best_segments(ending: Tensor, begins: Tensor, continues: Tensor, norms: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """[rows, width]: the kind, start and confidence of the last segment of the best path up to each token."""
    kinds, times = ending.argmax(-1).T.contiguous(), torch.arange(ending.shape[0], device=ending.device)
    # These are [token, rows, the segment's last token].
    chosen, token = kinds.expand(ending.shape[0], -1, -1), times[:, None, None]
    ending, begins, continues = (each.gather(2, chosen) for each in (ending, begins, continues))
    starts = (token * ((token <= times) & (ending <= begins))).amax(0)
    log_probabilities = torch.where(token == starts, begins, continues) - norms
    sums = log_probabilities.masked_fill((token < starts) | (token > times), 0).sum(0)
    return kinds, starts, (sums / (times + 1 - starts)).exp()


def _in_chain(starts: Tensor, lengths: Tensor) -> Tensor:
    """Whether a segment of the whole sentence's path ends at each token. Each round doubles the ends that are known."""
    ends, earlier = lengths[:, None], functional.pad(starts, (1, 0))
    while ends.shape[1] < starts.shape[1]:
        ends, earlier = torch.cat([ends, earlier.gather(1, ends)], 1), earlier.gather(1, earlier)
    return torch.zeros_like(earlier).scatter_(1, ends, 1)[:, 1:]


def spans_of(decoded: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """On the host: each span's row, start, exclusive end and label, and its confidence.

    At a span's last token, `decoded` has 1 + its label, its start and its confidence. Elsewhere the first is 0.
    """
    at = np.flatnonzero(decoded[0] > 0)
    kinds, starts, confidences = decoded.reshape(3, -1).take(at, axis=1)
    rows, lasts = np.divmod(at.astype(np.int32), decoded.shape[2])
    return np.stack([rows, starts.astype(np.int32), lasts + 1, kinds.astype(np.int32) - 1], axis=1), confidences
