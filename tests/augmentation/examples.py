"""Parsed sentences, and stand-ins for the models that generators are given."""

import dataclasses

import numpy as np

from cfie_jax.augmentation.examples import examples_of
from cfie_jax.batching.pairing import Pairing
from cfie_jax.config.schema import DataConfig
from cfie_jax.corpus.records import from_relations
from tests.builders import random_tree, random_vectors, relation_records


def sentence(columns, first, second, label, **others):
    """From `word/POS/head/deprel ...`."""
    tokens, pos, heads, deprels = zip(*(word.split("/") for word in columns.split()), strict=True)
    args = [(tokens.index(word), tokens.index(word) + 1, "ENTITY") for word in (first, second)]
    columns = {"pos": list(pos), "heads": [*map(int, heads)], "deprels": list(deprels)}
    return from_relations(first, tokens, [(args, label)], **columns, **others)


def examples(records):
    return examples_of(records, Pairing.learn(records, DataConfig()), 4)[0]


WINE = sentence(
    "They/PRP/1/nsubj drank/VBD/1/ROOT wine/NN/1/dobj produced/VBN/2/acl by/IN/3/agent wineries/NNS/4/pobj",
    *("wine", "wineries", "Product-Producer"),
)
GRAPES = sentence(
    "They/PRP/1/nsubj bought/VBD/1/ROOT the/DT/3/det grapes/NNS/1/dobj from/IN/1/prep farms/NNS/4/pobj",
    *("grapes", "farms", "Entity-Origin"),
)
BOTTLE = sentence(
    "Wine/NN/1/nsubj is/VBZ/1/ROOT in/IN/1/prep the/DT/4/det bottle/NN/2/pobj", "Wine", "bottle", "Content-Container"
)
LETTER = sentence(
    "Letter/NN/1/nsubj is/VBZ/1/ROOT from/IN/1/prep the/DT/4/det city/NN/2/pobj", "Letter", "city", "Entity-Origin"
)
FLOOD = sentence(
    "Floods/NNS/2/nsubjpass were/VBD/2/auxpass caused/VBN/2/ROOT by/IN/2/agent rain/NN/3/pobj",
    *("Floods", "rain", "Cause-Effect"),
)


def documents(seed, arity):
    """Records of up to three sentences, with arguments anywhere in them and some leaves outside the tree."""
    rng, records = np.random.default_rng(seed), []
    for record in relation_records(rng.integers(6, 15, 14).tolist(), seed, arity):
        count = len(record.tokens)
        starts = sorted({0, *rng.integers(count, size=rng.choice([0, 0, 0, 1, 2])).tolist()})
        ends = [*starts[1:], count]
        heads = [at + head for at, end in zip(starts, ends, strict=True) for head in random_tree(rng, end - at)]
        heads = [-1 if word not in heads and rng.random() < 0.1 else head for word, head in enumerate(heads)]
        rels = rng.choice(["nsubj", "aux", "case", "conj", "relcl", "xcomp", "prep", "punct", "cop"], count).tolist()
        records.append(dataclasses.replace(record, sentence_starts=starts, heads=heads, deprels=rels))
    return records


class Keyword:
    """A backbone that knows the arguments' labels, until a sentence has `near` or lacks `the`."""

    labels = ("no_relation", "holds", "knows")

    def __call__(self, records):
        rows = []
        for record in records:
            first, second = (record.spans[index].label == "PER" for index in record.relations[0].args[:2])
            moved = ("near" in record.tokens) + ("the" not in record.tokens)
            rows.append(np.roll([0.6, 0.3, 0.1], (1 if not first else 0 if second else 2) + moved))
        return np.array(rows).reshape(-1, 3)


class Guesser:
    def fill(self, sentences, places, count, hide):
        return [[["near", "old"] for _ in own] for own in places]

    def states(self, sentences):
        return [random_vectors().lookup(words) for words in sentences]
