"""How much of PubMed the arguments' names give away: python -m benchmarks.pubmed_names --json FILE

An instance gets the label that its drug, gene and mutation most often have together in the training folds, or else the
commonest label. No other word is read. docs/results.md quotes the figures.
"""

import argparse
from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import mean

from cfie_jax import load_config
from cfie_jax.config.loading import resolve
from cfie_jax.corpus.records import Record
from cfie_jax.corpus.splits.loading import load_splits
from cfie_jax.support.files import write_json
from cfie_jax.support.messages import CfieError

Names = tuple[str, ...]


def instances(records: Sequence[Record]) -> list[tuple[Names, str | None]]:
    return [
        (tuple(record.spans[index].text for index in relation.args), relation.label)
        for record in records
        for relation in record.relations
    ]


def lookup_scores(train: Sequence[Record], test: Sequence[Record]) -> dict[str, float]:
    """In percent: the test instances whose names training has, and those that the lookup labels rightly."""
    labels: dict[Names, Counter[str | None]] = defaultdict(Counter)
    for names, label in instances(train):
        labels[names][label] += 1
    overall, scored = sum(labels.values(), Counter()), instances(test)
    return {
        "seen": 100 * mean(names in labels for names, _ in scored),
        "accuracy": 100 * mean(labels.get(names, overall).most_common(1)[0][0] == label for names, label in scored),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", metavar="FILE", help="where to write every figure")
    flags = parser.parse_args()
    config, folds = load_config("pubmed"), []
    try:
        for fold in range(config.data.folds):
            config.data.fold = fold
            splits = load_splits(resolve(config))
            folds.append(lookup_scores(splits["train"], splits["test"]))
    except CfieError as error:
        parser.exit(2, f"error: {error}\n")
    figures = {
        name: {"mean": round(mean(own[name] for own in folds), 2), "folds": [round(own[name], 2) for own in folds]}
        for name in folds[0]
    }
    print(figures)
    if flags.json:
        write_json(flags.json, {"format": 1, "command": "python -m benchmarks.pubmed_names"} | figures)


if __name__ == "__main__":
    main()
