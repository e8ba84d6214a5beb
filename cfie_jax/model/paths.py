"""A batch's trees, and where a relation's arguments lie in them."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Int

from cfie_jax.batching.batches import Batch

Words = Bool[Array, "batch length"]


class Tree(NamedTuple):
    lengths: Int[Array, " batch"]
    heads: Int[Array, "batch length"]
    deprels: Int[Array, "batch length"]
    arguments: Any = None
    """[batch, arity, 2]: the token range of each argument, for relations."""

    @property
    def real(self) -> Words:
        return jnp.arange(self.heads.shape[1]) < self.lengths[:, None]


def tree_of(batch: Batch) -> Tree:
    return Tree(batch.lengths, batch.heads, batch.deprels, batch.arguments)


def argument_words(tree: Tree) -> Bool[Array, "batch arity length"]:
    positions = jnp.arange(tree.heads.shape[1])
    return (tree.arguments[..., :1] <= positions) & (positions < tree.arguments[..., 1:])


def in_tree(tree: Tree) -> Words:
    """The words that have a parent or a child."""
    has_parent = tree.heads != jnp.arange(tree.heads.shape[1])
    return has_parent | _parents_of(has_parent, tree)


def path_words(tree: Tree) -> Words:
    """The arguments' words, and those on the shortest paths between them.

    A word is on a path if its subtree holds some of the arguments' words but not all, or if it is the parent of
    such a word. The subtrees are summed by pointer doubling, in log(length) steps.
    """
    (rows, length), own = tree.heads.shape, argument_words(tree).any(1)
    row = jnp.arange(rows)[:, None]
    below = (own & in_tree(tree)).astype(jnp.int32)
    total, above = below.sum(1, keepdims=True), jnp.where(tree.heads == jnp.arange(length), length, tree.heads)
    for _ in range((length - 1).bit_length()):
        below = below.at[row, above].add(below, mode="drop")
        above = above.at[row, above].get(mode="fill", fill_value=length)
    between = (below > 0) & (below < total)
    return own | between | _parents_of(between, tree)


def kept_words(tree: Tree, prune: int | None) -> Words:
    """Path-centred pruning: the path, and what hangs at most `prune` links below it. None keeps the whole tree."""
    if prune is None:
        return in_tree(tree) | argument_words(tree).any(1)
    kept = path_words(tree)
    for _ in range(min(prune, tree.heads.shape[1])):
        kept |= jnp.take_along_axis(kept, tree.heads, 1)
    return kept


def without_argument_links(tree: Tree) -> Tree:
    """The tree less every link that touches an argument."""
    own = argument_words(tree).any(1)
    cut = own | jnp.take_along_axis(own, tree.heads, 1)
    return tree._replace(heads=jnp.where(cut, jnp.arange(own.shape[1]), tree.heads))


def _parents_of(words: Words, tree: Tree) -> Words:
    return jnp.zeros_like(words).at[jnp.arange(len(words))[:, None], tree.heads].max(words)
