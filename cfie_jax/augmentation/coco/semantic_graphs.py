"""An approximation of a semantic dependency graph, derived from an English tree by rules.

It reads the labels of spaCy's pipelines and of Universal Dependencies. Function words drop out, prepositions and
conjunctions become links, and shared subjects, conjuncts and relative clauses get direct edges.
"""

from collections.abc import Sequence

from cfie_jax.syntax.trees import OUTSIDE, top_down

Edge = tuple[int, int]
"""Two words, the earlier one first."""

_ALIASES = {"compound:prt": "prt", "acl:relcl": "relcl", "rcmod": "relcl", "nmod:poss": "poss", "obj": "dobj"}
_SUBJECTS = ("nsubj", "nsubjpass", "csubj", "csubjpass")
_FUNCTION_WORDS = ("punct", "cc", "auxpass", "expl", "prt", "agent", "cop", "preconj")
_BE = {"be", "is", "are", "was", "were", "been", "being", "am", "'s", "'re", "'m"}


def tree_edges(heads: Sequence[int]) -> set[Edge]:
    return {(min(word, head), max(word, head)) for word, head in enumerate(heads) if head not in (word, OUTSIDE)}


def derived_edges(tokens: Sequence[str], pos: Sequence[str], heads: Sequence[int], deprels: Sequence[str]) -> set[Edge]:
    """Returns the undirected edges of a sentence's approximate semantic graph."""
    tree = _Tree(tokens, pos, heads, deprels)
    dependents = (word for word, head in enumerate(heads) if head not in (word, OUTSIDE))
    links = (sorted(map(tree.node, link)) for word in dependents for link in tree.links(word))
    return {(a, b) for a, b in links if a != b}


class _Tree:
    def __init__(self, tokens: Sequence[str], pos: Sequence[str], heads: Sequence[int], deprels: Sequence[str]) -> None:
        self.words, self.pos, self.heads = [token.lower() for token in tokens], pos, heads
        self.rels = [_ALIASES.get(name, name.partition(":")[0]) for name in map(str.lower, deprels)]
        _, self.children = top_down(heads)
        for word, head in enumerate(heads):
            if head in (word, OUTSIDE):
                self.rels[word] = "root"
        self.stand_ins = [self._stand_in(word) for word in range(len(heads))]

    def child(self, word: int, *rels: str) -> int | None:
        return next((child for child in self.children[word] if self.rels[child] in rels), None)

    def node(self, word: int) -> int:
        """Returns the word that stands for this one in the graph. A function word merges into a content word."""
        seen = set()
        while word not in seen:
            seen.add(word)
            word = self.stand_ins[word]
        return word

    def links(self, word: int) -> list[Edge]:
        """Returns the edges that a word's attachment adds, before function words are merged."""
        head, rel = self.heads[word], self.rels[word]
        pairs = [(word, head)]
        if (via := self._connective(word)) is not None:
            pairs = [(via, head)]
        elif rel in _SUBJECTS and self.child(head, "cop") is not None and (via := self._connective(head)) is not None:
            pairs = [(word, via)]
        is_verb = self.pos[word].startswith("V")
        if rel == "conj" and not is_verb:
            first = head
            while self.rels[first] == "conj":
                first = self.heads[first]
            pairs += [(word, self.heads[first])]
        elif rel in ("conj", "xcomp", "advcl") and (subject := self._understood_subject(word)) is not None:
            pairs += [(word, subject)]
        return pairs

    def _stand_in(self, word: int) -> int:
        head, rel, text = self.heads[word], self.rels[word], self.words[word]
        if (
            rel in _FUNCTION_WORDS
            or (rel == "aux" and (self.pos[word] != "MD" or text in ("will", "wo", "'ll")))
            or (rel == "mark" and text in ("that", "to"))
            or (rel == "case" and (word > head or (text == "by" and self.pos[self.heads[head]] == "VBN")))
        ):
            return head
        if text in _BE and self.child(word, "attr") is None:
            predicates = (self.child(word, name) for name in ("acomp", "prep"))
            return next((child for child in predicates if child is not None), word)
        if text in ("that", "which", "who", "whom") and rel not in ("det", "root"):
            clause = head if self.rels[head] == "relcl" else self.heads[head]
            return self.heads[clause] if self.rels[clause] == "relcl" else word
        return word

    def _connective(self, word: int) -> int | None:
        """Returns the preposition or conjunction that depends on a word and ties it to its head, if there is one."""
        child = self.child(word, "case", "mark") if self.rels[word] == "advcl" else self.child(word, "case")
        return child if child is not None and self.stand_ins[child] == child else None

    def _understood_subject(self, word: int) -> int | None:
        if self.child(word, *_SUBJECTS) is not None:
            return None
        while self.rels[word] in ("conj", "xcomp", "advcl"):
            head = self.heads[word]
            controller = self.child(head, "dobj") if self.rels[word] == "xcomp" else None
            if (subject := self.child(head, *_SUBJECTS) if controller is None else controller) is not None:
                return subject
            word = head
        return self.heads[word] if self.rels[word] in ("relcl", "acl") else None
