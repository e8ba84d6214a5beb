"""Small corpora and models for the tests."""

import contextlib
import dataclasses
import tarfile
from pathlib import Path

import numpy as np

from cfie_jax.batching.encoding import as_sentences, with_features
from cfie_jax.config.schema import freeze
from cfie_jax.corpus.records import Relation, from_tokens, write_records
from cfie_jax.model.weights import Architecture
from cfie_jax.pretrained.encoders import open_pretrained
from cfie_jax.pretrained.vectors import Vectors
from cfie_jax.tasks import learn_vocabulary, task_of

FILLERS = ["the", "a", "of", "then", "old", "near", "by", "x", "uncharacteristically-long-word"]
NAMES = {"PER": [["Ada"], ["Bo", "Lind"]], "LOC": [["Sorn"], ["Upper", "Vale", "End"]], "ORG": [["Acme"]]}

TINY = {
    "data.trees": "file",
    "data.vectors": "none",
    "model.word_size": 8,
    "model.char_size": 4,
    "model.char_hidden_size": 6,
    "model.feature_size": 3,
    "model.encoder_size": 5,
    "model.edge_size": 7,
    "model.heads": ("x", "s", "pos", "ner"),
    "train.epochs": 3,
    "train.batch_size": 8,
    "train.eval_batch_size": 8,
    "train.buckets": 1,
    "train.min_epoch_steps": 0,
    "train.learning_rate": 0.05,
    "score.few": 15,
    "score.many": 40,
}


def tiny_flags(settings, *idle):
    """TINY and then `settings` as overrides, without the keys that the system has no use for and would refuse."""
    given = {key: value for key, value in (TINY | settings).items() if not key.startswith(idle)}
    return [f"--config.{key}={value}" for key, value in given.items()]


def tiny_config(**changes):
    """Keys are dotted, with `__` for the dot."""
    return freeze(TINY | {key.replace("__", "."): value for key, value in changes.items()})


def relation_config(**changes):
    parts = {
        "task": "re",
        "model__encoder": "bilstm",
        "model__edge": "gcn",
        "model__edge_size": 12,
        "model__char_size": 0,
    }
    return tiny_config(**parts | {"model__readout_size": 9, "mask__scope": "path", "mask__site": "input"} | changes)


def random_tree(rng, length):
    """Any tree, projective or not."""
    order = rng.permutation(length)
    heads = np.empty(length, int)
    for place, word in enumerate(order):
        heads[word] = order[rng.integers(place)] if place else word
    return heads.tolist()


def random_records(lengths, seed=0):
    """Parsed sentences in which the words alone decide the labels."""
    rng, records = np.random.default_rng(seed), []
    for number, length in enumerate(lengths):
        tokens, spans = [], []
        while len(tokens) < length:
            label = str(rng.choice(list(NAMES), p=[0.6, 0.3, 0.1]))
            name = NAMES[label][rng.integers(len(NAMES[label]))]
            if rng.random() < 0.3 and len(tokens) + len(name) <= length:
                spans.append((len(tokens), len(tokens) + len(name), label))
                tokens += name
            else:
                tokens.append(str(rng.choice(FILLERS)))
        columns = {
            name: rng.choice(values, length).tolist()
            for name, values in (("pos", ["N", "V"]), ("entity_tags", ["O", "E"]), ("deprels", ["a", "b", "c"]))
        }
        records.append(from_tokens(f"s{number}", tokens, spans, heads=random_tree(rng, length), **columns))
    return records


def relation_records(lengths, seed=0, arity=2):
    """Sentences with one pair each, whose label follows from its arguments' types."""
    rng, records = np.random.default_rng(seed), []
    for number, length in enumerate(lengths):
        record = next(
            each
            for attempt in range(999)
            for each in random_records([length], (seed, number, attempt))
            if len(each.spans) >= arity
        )
        args = tuple(rng.permutation(len(record.spans))[:arity].tolist())
        first, second = (record.spans[index].label == "PER" for index in args[:2])
        relation = Relation(args, "holds" if not first else "no_relation" if second else "knows")
        records.append(dataclasses.replace(record, id=f"s{number}", relations=[relation]))
    return records


def write_relation_corpus(folder, sizes=(64, 21, 19)):
    for seed, (name, size) in enumerate(zip(("train", "dev", "test"), sizes, strict=True)):
        write_records(folder / f"{name}.jsonl", relation_records([5 + i % 4 for i in range(size)], seed))
    return folder


def write_corpus(folder, sizes=(48, 13, 11)):
    for seed, (name, size) in enumerate(zip(("train", "dev", "test"), sizes, strict=True)):
        write_records(folder / f"{name}.jsonl", random_records([3 + i % 6 for i in range(size)], seed))
    return folder


def unpacked(name, folder):
    """Unpacks an archive of `stored/`."""
    with tarfile.open(Path(__file__).parent / "stored" / f"{name}.tar.gz") as archive:
        archive.extractall(folder, filter="data")
    return folder


def random_vectors(size=6):
    words = FILLERS + [word for names in NAMES.values() for name in names for word in name]
    table = np.random.default_rng(0).normal(size=(len(words), size)).astype(np.float32)
    return Vectors("test", "test", {word: row for row, word in enumerate(words)}, table)


def random_model(config, records):
    """An architecture, weights of which none is zero, and the records as it reads them."""
    vectors, rng = random_vectors(), np.random.default_rng(1)
    encoder = open_pretrained(config.model.bert) if config.model.encoder == "bert" else None
    vocabulary = learn_vocabulary(records, config)
    architecture = Architecture(config.model, vocabulary, vectors.size, encoder and encoder.spec)
    shapes = architecture.shapes()
    weights = {name: rng.normal(0, 0.4, each.shape).astype(np.float32) for name, each in shapes.items()}
    return architecture, weights, task_of(config, vocabulary, vectors, encoder).encode(records)


def encoded(records, vocabulary, encoder=None):
    return with_features(as_sentences(records, vocabulary), vocabulary, None, encoder, reads_chars=True)


def in_corpus_order(blocks, names):
    """The logits of all tokens by name, having checked that each token came exactly once."""
    blocks = list(blocks)
    positions = np.concatenate([block.positions for block in blocks])
    assert sorted(positions) == list(range(len(positions)))
    return {
        name: np.concatenate([getattr(block.logits, name) for block in blocks])[positions.argsort()] for name in names
    }


def spans_of(records):
    return [[(span.text, span.label) for span in record.spans] for record in records]


@contextlib.contextmanager
def flipped_bit(file, share=0.75):
    """Damages a file for the length of the block, at this share of its length."""
    content = file.read_bytes()
    at = next(at for at in range(int(share * len(content)), -1, -1) if content[at] not in b" \n")
    file.write_bytes(content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :])
    yield
    file.write_bytes(content)
