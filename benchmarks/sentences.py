"""Our rules for sentences beside spaCy's trained splitter: python -m benchmarks.sentences --json FILE

It reads test splits under CFIE_DATA. EWT has real paragraphs. In the others, every five sentences are joined as one.
"""

import argparse
import gzip
import itertools
import time
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

import cfie_jax
from benchmarks.common.measuring import machine
from cfie_jax.config.schema import Splitter
from cfie_jax.corpus.records import Record
from cfie_jax.support.environment import data_root
from cfie_jax.support.files import write_json
from cfie_jax.syntax.segmenting import split_texts

PIPELINE = "en_core_web_lg"
CORPORA = {
    "GUM": "gum_ner/gum-test.conll",
    "MAVEN": "maven/subset/test.json.gz",
    "SciERC": "scierc/test_triples.json",
    "GENIA": "genia/test.jsonlines.gz",
    "WNUT-17": "wnut17/emerging.test.annotated",
}


def paragraphs_of_ewt() -> Iterator[list[Record]]:
    with gzip.open(data_root() / "ud_ewt/en_ewt-ud-test.conllu.gz", "rt", encoding="utf-8") as lines:
        comments = (line.strip() for line in lines if line.startswith(("# newpar", "# newdoc", "# text = ")))
        for is_text, group in itertools.groupby(comments, lambda line: line.startswith("# text")):
            if is_text:
                yield [Record("", line.removeprefix("# text = ")) for line in group]


def scores(paragraphs: Sequence[Sequence[Record]], splitter: Splitter) -> dict[str, Any]:
    """Returns the F1 of the sentence starts within paragraphs, the gold spans that are cut, and the time for a word."""
    texts, records = [" ".join(each.text for each in own) for own in paragraphs], [*itertools.chain(*paragraphs)]
    starts, shifts = (
        np.cumsum([0, *(len(text) + 1 for text in own)]) for own in ([each.text for each in records], texts)
    )
    split_texts(texts, PIPELINE, splitter)
    began = time.process_time()
    tokens = split_texts(texts, PIPELINE, splitter)
    seconds = time.process_time() - began
    assert tokens.offsets is not None
    places = (tokens.offsets[:, 0] + np.repeat(shifts[:-1], np.diff(tokens.text_starts)))[tokens.sentence_starts]
    found, gold = np.setdiff1d(places, shifts), np.setdiff1d(starts, shifts)
    spans = [
        (at + span.start, at + span.end - 1) for at, each in zip(starts, records, strict=False) for span in each.spans
    ]
    return {
        "f1": 200 * len(np.intersect1d(found, gold)) / (len(found) + len(gold)),
        "spans": len(spans),
        "spans_cut": int(np.count_nonzero(np.diff(np.searchsorted(found, np.reshape(spans, (-1, 2)), side="right")))),
        "microseconds_per_word": 1e6 * seconds / len(tokens.ids),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", metavar="FILE", required=True)
    flags, corpora = parser.parse_args(), {"EWT": list(paragraphs_of_ewt())}
    for name, path in CORPORA.items():
        records = cfie_jax.read(data_root() / path, "ed" if name == "MAVEN" else "ner")
        corpora[name] = [records[at : at + 5] for at in range(0, len(records), 5)]
    figures = {name: {"rules": scores(own, "rules"), "spacy": scores(own, "spacy")} for name, own in corpora.items()}
    header = {"format": 1, "command": "python -m benchmarks.sentences", "machine": machine("spacy")}
    write_json(flags.json, header | {"pipeline": PIPELINE, "corpora": figures})


if __name__ == "__main__":
    main()
