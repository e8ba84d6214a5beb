"""Records and vocabularies for these tests, from texts such as "[Ada PER .9] left"."""

import dataclasses
import re

from cfie_jax.batching.pairing import Pairing
from cfie_jax.batching.structure import Links, SpanShapes
from cfie_jax.batching.vocabulary import Vocabulary
from cfie_jax.config.schema import Config
from cfie_jax.corpus.records import Record, Relation, spans_on_tokens
from cfie_jax.suggesting.labels import Labels
from cfie_jax.tasks import task_of


def marked(text, *links, id="1", **fields):
    """A link is (first span, second span, label), and then its score if it has one."""
    tokens, spans = [], []
    for words, label, score, plain in re.findall(r"\[(.+?) ([A-Z]+)(?: (\.\d+))?\]|(\S+)", text):
        start = len(tokens)
        tokens += (words or plain).split()
        spans += [(start, len(tokens), label, float(score) if score else None)] if label else []
    text, relations = " ".join(tokens), [Relation((first, second), *rest) for first, second, *rest in links]
    return Record(id, text, tokens, spans_on_tokens(text, tokens, spans), relations=relations, **fields)


def bare(record):
    return dataclasses.replace(record, spans=(), relations=(), labelled=False)


def vocabulary(task, all_pairs=False):
    spans, links = {"PER": 500, "ORG": 60, "LAW": 2, "ART": 3}, {"knows": 90, "owns": 2}
    if task == "re":
        pairing = Pairing(2, "none", None, all_pairs, 0, False, [list(spans)] * 2, False)
        return Vocabulary([], [], [], [], [], list(links), [*links.values()], [*links.values()], pairing)
    spans |= {"ENTITY": 1} if task == "events" else {}
    flat = Vocabulary([], [], [], [], [], list(spans), [*spans.values()], [*spans.values()])
    if task in ("ner", "ed"):
        return flat
    linked = Links(list(links), [*links.values()], "none" if task == "joint" else None, int(task == "events"))
    return dataclasses.replace(flat, shapes=SpanShapes(8, 1, True, False), links=linked)


def labels_for(task):
    return Labels(task_of(Config(task=task), vocabulary(task)))
