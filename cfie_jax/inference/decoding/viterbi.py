"""Viterbi decoding under jit: the best valid tag sequence, for several offsets on the score of O at once."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from cfie_jax.batching.vocabulary import TagSet

_B, _I, _E, _S = range(4)


class Path(NamedTuple):
    """A decoded sequence, as the span that each token is in. O and padding are one-token spans with the label -1."""

    label: Int[Array, "... batch length"]
    first: Int[Array, "... batch length"]
    last: Int[Array, "... batch length"]


def best_paths(
    scores: Float[Array, "batch length tags"],
    lengths: Int[Array, " batch"],
    offsets: Float[Array, " offsets"],
    tags: TagSet,
    unroll: int,
) -> Path:
    """Returns the best Path for each offset, stacked on a first axis.

    A partial path is either closed or inside a span of one label, so a step is linear in the number of tags.
    A span is encoded as one integer, label * length + first token.
    """
    (rows, length, _), labels = scores.shape, len(tags.labels)
    outside = scores[..., 0].T[:, None] + offsets[:, None]
    by_prefix = scores[..., 1:].reshape(rows, length, labels, tags.width).transpose(1, 3, 0, 2)
    times, codes = jnp.arange(length), length * jnp.arange(labels)

    def forward(carry: tuple[Array, Array], now: tuple[Array, Array, Array]) -> tuple[tuple[Array, Array], Array]:
        """Keeps scores relative to the best closed path, and outputs the span with which that path ends here."""
        (before, spans), (time, emitted, emitted_o) = carry, now

        def better_of(continuing: int, starting: int) -> tuple[Array, Array]:
            longer = before + emitted[continuing]
            return jnp.maximum(longer, emitted[starting]), jnp.where(longer > emitted[starting], spans, codes + time)

        opened = better_of(_I, _B) if tags.width > 1 else (emitted[_B] + jnp.zeros_like(before), spans)
        closing, closing_spans = better_of(_E, _S) if tags.scheme == "bioes" else opened
        best = closing.max(-1)
        span = jnp.where(closing == best[..., None], closing_spans, codes[-1] + time).min(-1)
        ending = jnp.where(best > emitted_o, span, time - length)
        return (opened[0] - jnp.maximum(best, emitted_o)[..., None], opened[1]), ending

    def backward(carry: tuple[Array, Array], now: tuple[Array, Array]) -> tuple[tuple, tuple]:
        (span, last), (time, ending) = carry, now
        ends_here = time < span % length
        current = jnp.where(ends_here, ending, span), jnp.where(ends_here, time, last)
        return current, current

    shape = (len(offsets), rows, labels)
    start = (jnp.full(shape, -jnp.inf, scores.dtype), jnp.broadcast_to(codes, shape))
    endings = jax.lax.scan(forward, start, (times, by_prefix, outside), unroll=unroll)[1]
    endings = jnp.where(times[:, None, None] < lengths, endings, times[:, None, None] - length)
    final = (endings[-1], jnp.full_like(endings[-1], length - 1))
    spans, lasts = jax.lax.scan(backward, final, (times, endings), reverse=True, unroll=unroll)[1]
    return Path(*(field.transpose(1, 2, 0) for field in (*jnp.divmod(spans, length), lasts)))


def confidences(scores: Float[Array, "batch length tags"], path: Path, tags: TagSet) -> Float[Array, "batch length"]:
    """Returns, for each token, the geometric mean of the softmax probabilities of its span's tags."""
    times = jnp.arange(scores.shape[1])
    opens, closes = times == path.first, times == path.last
    prefix = jnp.where(opens, _B, _I)
    if tags.scheme == "bioes":
        prefix = jnp.where(closes, jnp.where(opens, _S, _E), prefix)
    chosen = jnp.where(path.label < 0, 0, 1 + tags.width * path.label + prefix)
    log_p = jnp.take_along_axis(scores, chosen[..., None], -1)[..., 0] - jax.nn.logsumexp(scores, -1)
    same_span = path.first[:, :, None] == path.first[:, None, :]
    return jnp.exp(jnp.where(same_span, log_p[:, None, :], 0).sum(-1) / (1 + path.last - path.first))
