"""How good the guesses of `cfie suggest --terms` are, when the terms are each label's commonest in training."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from benchmarks.recipe import BENCHMARKS
from cfie_jax import read
from cfie_jax.config.schema import DataConfig, TaskName
from cfie_jax.corpus.splits.loading import sample
from cfie_jax.suggesting.copies import Texts
from cfie_jax.suggesting.labels import Labels
from cfie_jax.suggesting.pool import THRESHOLD, Shortlist
from cfie_jax.suggesting.terms import TermFinder
from cfie_jax.support.environment import data_root

TERMS, COUNT = 5, 100
FILES: dict[str, tuple[TaskName, Mapping[str, str]]] = {
    "wnut17": ("ner", BENCHMARKS["wnut17"].files),
    "scierc": ("ner", BENCHMARKS["scierc"].files),
    "maven": ("ed", {split: f"maven/subset/{split}.json.gz" for split in ("train", "dev", "test")}),
}


def measure(corpus: str, split: str) -> dict[str, Any]:
    """A guess is right if it overlaps a mention of its label, since an annotator then need only mend its bounds."""
    task, files = FILES[corpus]
    train, pool = (read(data_root() / files[name], task) for name in ("train", split))
    terms, taken = dict[str, str](), Counter[str]()
    for (text, label), _ in Counter((span.text, span.label) for each in train for span in each.spans).most_common():
        if taken[label] < TERMS and text not in terms:
            terms[text], taken[label] = label, taken[label] + 1
    finder = TermFinder(terms, DataConfig.spacy_model)
    shortlist = Shortlist(Labels(finder.task), COUNT, Texts())
    shortlist.offer(pool, finder(pool, THRESHOLD))
    chosen = [choice.record for choice in shortlist.chosen()]
    right = [
        any(gold.label == span.label and gold.start < span.end and span.start < gold.end for gold in record.spans)
        for record, guess in zip(chosen, finder(chosen), strict=True)
        for span in guess.spans
    ]
    figures = {"corpus": corpus, "guesses": len(right), "right": round(sum(right) / len(right), 3)}
    for name, records in (("chosen", chosen), ("random", sample(pool, COUNT))):
        counts = Counter(span.label for record in records for span in record.spans)
        figures[name] = {
            "mentions": counts.total(),
            "labels": len(counts),
            "of_rarest_label": min(counts[label] for label in taken),
        }
    return figures
