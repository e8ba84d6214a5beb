"""The words of one sentence that a counterfactual masks, for `explain` and the report to mark.

`causal.masks` computes the same for batches under jit. A root, and a word outside the tree, point at themselves.
"""

from collections import Counter
from collections.abc import Collection, Sequence

from cfie_jax.config.schema import Scope


def masked_words(scope: Scope, heads: Sequence[int], focus: Collection[int]) -> set[int]:
    """Returns the words that `scope` masks around `focus`: the words of a span, or of a pair's arguments."""
    focus = set(focus)
    match scope:
        case "none":
            return set()
        case "token":
            return focus
        case "parent":
            return {heads[word] for word in focus} - focus
        case "one_hop":
            return _with_neighbours(heads, focus) - focus
        case "token_and_one_hop":
            return _with_neighbours(heads, focus)
        case "two_hop":
            return _with_neighbours(heads, _with_neighbours(heads, focus)) - focus
        case "path":
            return _dependency_path(heads, focus)
        case "context":
            return set(range(len(heads))) - focus
    return set(range(len(heads)))


def _with_neighbours(heads: Sequence[int], words: set[int]) -> set[int]:
    return words | {heads[word] for word in words} | {word for word, head in enumerate(heads) if head in words}


def _dependency_path(heads: Sequence[int], focus: set[int]) -> set[int]:
    """Returns the words of `focus`, and those on the paths from them up to their lowest common ancestor."""
    parents = {head for word, head in enumerate(heads) if head != word}
    linked = [word for word in focus if heads[word] != word or word in parents]
    descendants = Counter(linked)
    for word in linked:
        while heads[word] != word:
            word = heads[word]
            descendants[word] += 1
    between = {word for word, count in descendants.items() if count < len(linked)}
    return focus | between | {heads[word] for word in between}
