"""new_frame: keeps the words that state a relation, and takes the rest of the sentence from another example.

The words that state it are its core: the arguments, the dependency path between them, and what those words need to be
a whole phrase. The rest is the frame. A core replaces only a core of the same shape, so that the result is grammatical.

A negative example may owe its label to its frame, as in "The court denied that Ada founded Acme". So a positive core
never takes a negative example's frame, and a negative core stays where it is if it reads like a positive one.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from cfie_jax.augmentation.coco.synco import word_class
from cfie_jax.augmentation.edits import Candidate, with_pair
from cfie_jax.augmentation.examples import Example
from cfie_jax.augmentation.generator import Generator, Job, Tools
from cfie_jax.augmentation.recombine.grafting import Stretch, as_edit, graft
from cfie_jax.augmentation.recombine.quotas import draws
from cfie_jax.syntax.trees import OUTSIDE

FITS = "with a core that fits elsewhere"

# Dependency labels, in spaCy's English scheme and in Universal Dependencies.
_COMPLEMENTS = ("dobj", "obj", "iobj", "dative", "attr", "acomp", "ccomp", "xcomp", "oprd", "pobj", "pcomp", "prt")
_BEFORE_NOUN = ("det", "predet", "poss", "amod", "compound", "nummod", "nmod", "flat")
_AFTER_NOUN = ("prep", "acl", "relcl", "nmod")
_OF_VERB = ("nsubj", "nsubjpass", "nsubj:pass", "csubj", "expl", "aux", "auxpass", "aux:pass")
_NEGATING = ("neg", "ng")
_NEGATIONS = ("not", "n't", "never", "no", "without", "neither", "nor", "if", "whether", "unless")
_BRACKETS = (("(", ")"), ("[", "]"), ("“", "”"), ("``", "''"))


class Parts(NamedTuple):
    core: Stretch
    hole: Stretch
    """What another core replaces: this one, with the phrases that restrict its nouns or are conjoined within it."""
    shape: Hashable
    """What the frame expects of a core: its top's tag, and where that word's subject and auxiliaries are."""
    verbs: frozenset[str]
    """The verbs on the path, in lower case."""


def parts_of(example: Example) -> Parts | None:
    """Returns the example's parts, or None if its core is negated from outside or is no whole piece of one sentence."""
    heads, deprels, tokens = example.heads, example.deprels, example.record.tokens
    if example.record.pos is None or len(example.record.sentences()) > 1 or not (path := _path(example)):
        return None
    words = _with_dependents(example, path, path, _COMPLEMENTS + _BEFORE_NOUN)
    core = Stretch(example.record, min(words), max(words) + 1)
    inside, top = range(core.start, core.end), core.top
    nouns = {word for word in words if word_class(example.pos[word]) == "noun"}
    restricted = _with_dependents(example, words, nouns, _AFTER_NOUN)
    conjoined = _with_dependents(example, words, words - (nouns & {top}), ("cc", "conj"))
    hole = core._replace(end=max(conjoined | restricted if core.end in restricted else conjoined) + 1)
    governors = {*inside, *_lineage(top, heads)}
    outside = [word for word, head in enumerate(heads) if head in governors and word not in inside]
    is_negated = any(tokens[word].lower() in _NEGATIONS or deprels[word] in _NEGATING for word in outside)
    if is_negated or not (_is_closed(core) and _is_closed(hole)):
        return None
    verbs = frozenset(tokens[word].lower() for word in path - example.fixed if example.pos[word].startswith("V"))
    helpers = {(deprels[at], at in inside) for at, head in enumerate(heads) if head == top and deprels[at] in _OF_VERB}
    return Parts(core, hole, (example.pos[top], frozenset(helpers), deprels[top] in _BEFORE_NOUN), verbs)


def _path(example: Example) -> set[int]:
    """Returns the arguments' words and those that link them, or none if the tree does not."""
    lineages = [_lineage(word, example.heads) for word in sorted(example.fixed)]
    shared = [word for word in lineages[0] if all(word in lineage for lineage in lineages)]
    return {word for lineage in lineages for word in lineage}.difference(shared[1:]) if shared else set()


def _lineage(word: int, heads: Sequence[int]) -> list[int]:
    """Returns the word and its ancestors, up to the root."""
    lineage = [word]
    while heads[lineage[-1]] not in (lineage[-1], OUTSIDE):
        lineage.append(heads[lineage[-1]])
    return lineage


def _with_dependents(example: Example, words: set[int], heads: Collection[int], deprels: Sequence[str]) -> set[int]:
    """Returns the words, and the whole subtree of each other word that hangs from one of `heads` by these deprels."""
    tops = {at for at, head in enumerate(example.heads) if head in heads and example.deprels[at] in deprels} - words
    return words | {word for word in range(len(example.heads)) if not tops.isdisjoint(_lineage(word, example.heads))}


def _is_closed(stretch: Stretch) -> bool:
    count = stretch.tokens.count
    return all(count(left) == count(right) for left, right in _BRACKETS) and count('"') % 2 == 0


def _around(stretch: Stretch) -> tuple[Sequence[str], Sequence[str]]:
    return stretch.record.tokens[: stretch.start], stretch.record.tokens[stretch.end :]


def _donors(parts: Mapping[int, Parts], tools: Tools) -> dict[int, Sequence[int]]:
    """Returns the examples whose frames each core may take, for the cores that can move. All go by their numbers."""
    positive = {number for number in parts if tools.examples[number].label != tools.negative}
    stating = {parts[number].verbs for number in positive} - {frozenset()}
    alike = defaultdict(list)
    for number, own in parts.items():
        if number in positive or own.verbs not in stating:
            alike[own.shape, number in positive].append(number)
    return {number: group for group in alike.values() if len(group) > 1 for number in group}


def _new_frame(jobs: Sequence[Job], tools: Tools, counts: Counter[str]) -> Iterator[Candidate]:
    rng = np.random.default_rng([tools.seed, 6])
    parts = {example.number: found for example in tools.examples if (found := parts_of(example))}
    donors = _donors(parts, tools)
    sources = [job.source for job in jobs if job.source.number in donors]
    counts[FITS] += len(sources)
    for source, copy in draws(sources, tools, rng):
        core, alike = parts[source.number].core, donors[source.number]
        for donor in (alike[at] for at in rng.integers(len(alike), size=tools.config.donors)):
            hole = parts[donor].hole
            if hole.record.text != core.record.text and _around(hole) != _around(core):
                record, _, spans = graft(hole, core, source.lowered)
                before, after = _around(hole)
                edits = (as_edit(0, core.start, before), as_edit(core.end, len(source.heads), after))
                record = with_pair(record, source, [spans[index] for index in source.args], source.label)
                yield Candidate(source.number, donor, source.label, edits, record=record, copy=copy)


NEW_FRAME = Generator(_new_frame, (FITS,), takes_donors=False, checked=False)
