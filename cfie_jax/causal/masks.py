"""Which words each token's counterfactual masks, and which tokens can share a masked copy."""

from collections.abc import Sequence
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int

from cfie_jax.batching.contexts import Range
from cfie_jax.config.schema import Scope
from cfie_jax.layers.gcn import adjacency
from cfie_jax.model.paths import Tree, WordMask, argument_words, path_words

Masks = Bool[Array, "batch length length"]
"""[b, j, i] is true if word i is masked in the counterfactual of token j."""


def scope_masks(scope: Scope, tree: Tree) -> Masks:
    """Returns every token's mask under a scope. A root has no parent, and padding neither masks nor is masked."""
    positions = jnp.arange(tree.heads.shape[-1])
    itself = positions[:, None] == positions
    links = adjacency(tree.heads)
    match scope:
        case "token":
            masks = itself
        case "parent":
            masks = (tree.heads[..., None] == positions) & ~itself
        case "one_hop":
            masks = (links > 0) & ~itself
        case "token_and_one_hop":
            masks = links > 0
        case "two_hop":
            masks = (links @ links > 0) & ~itself
        case "null":
            masks = jnp.ones_like(itself)
        case _:
            raise ValueError(f"a tagger has no mask for the scope {scope!r}")
    real = positions < tree.lengths[:, None]
    return masks & real[:, :, None] & real[:, None, :]


def pair_mask(scope: Scope, tree: Tree) -> WordMask:
    """Marks the words that a relation's counterfactual masks: the path, the arguments, all other words, or all."""
    if scope == "path":
        return path_words(tree)
    arguments = argument_words(tree).any(1)
    return {"token": arguments, "context": tree.real & ~arguments, "null": tree.real}[scope]


def masked_words(scope: Scope, heads: Sequence[int], focus: Sequence[Range]) -> set[int]:
    """Returns the words of one sentence that a scope masks around a span or a pair, for `explain` and the report."""
    if scope == "none":
        return set()
    padded = np.arange(max(64, 1 << len(heads).bit_length()))[None]  # Few widths make few programs.
    padded[0, : len(heads)] = heads
    tree = Tree(np.array([len(heads)]), padded, np.zeros_like(padded), np.array([focus]))  # type: ignore[arg-type]
    return set(np.flatnonzero(_around_arguments(scope, tree)).tolist())


@partial(jax.jit, static_argnums=0)
def _around_arguments(scope: Scope, tree: Tree) -> WordMask:
    if scope in ("token", "path", "context", "null"):
        return pair_mask(scope, tree)
    focus = argument_words(tree).any(1)
    masked = (scope_masks(scope, tree) & focus[..., None]).any(1)
    return masked if scope == "token_and_one_hop" else masked & ~focus


def first_with_same_mask(masks: Masks) -> Int[Array, "batch length"]:
    """Returns, for each token, the position of the first token in its sentence that has the same mask."""
    counts = masks.astype(jnp.float32)
    sizes, shared = counts.sum(-1), counts @ counts.mT
    return jnp.argmax((shared == sizes[:, :, None]) & (shared == sizes[:, None, :]), axis=-1)
