"""The tests that a candidate must pass to be kept: the backbone's check, the judges' agreement, and fluency."""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np

from cfie_jax.augmentation.edits import Candidate, apply
from cfie_jax.augmentation.generator import Backbone, Generator, Tools
from cfie_jax.corpus.records import Record, Relation

Filter = Callable[[Sequence[Candidate], Sequence[Record], Tools], list[bool]]


def filters_for(generator: Generator, tools: Tools) -> dict[str, Filter]:
    """Returns the filters that the settings ask for, each under the name that its count has."""
    config = tools.config
    wanted: dict[str, Filter | None] = {
        "passed the check": (_unchecked if config.check == "none" else _check) if generator.checked else None,
        "agreed on": _agreement if config.judges else None,
        "fluent": _fluency if config.max_perplexity else None,
    }
    return {name: test for name, test in wanted.items() if test}


def _predicted(model: Backbone, records: Sequence[Record]) -> list[str | None]:
    unlabelled = [dataclasses.replace(r, relations=[Relation(r.relations[0].args)], labelled=False) for r in records]
    return [model.labels[column] for column in model(unlabelled).argmax(1)]


def _unchecked(candidates: Sequence[Candidate], records: Sequence[Record], tools: Tools) -> list[bool]:
    return [True] * len(candidates)


def _check(candidates: Sequence[Candidate], records: Sequence[Record], tools: Tools) -> list[bool]:
    """`changed`: the prediction is neither the source's prediction nor its gold. `donor`: it is also the new label."""
    assert tools.backbone is not None
    sources = {candidate.source: apply(tools.examples[candidate.source], (), None) for candidate in candidates}
    labels = _predicted(tools.backbone, [*records, *sources.values()])
    source_labels = dict(zip(sources, labels[len(records) :], strict=True))
    return [
        label != source_labels[candidate.source]
        and label not in tools.examples[candidate.source].labels
        and (tools.config.check == "changed" or label == candidate.label)
        for candidate, label in zip(candidates, labels, strict=False)
    ]


def _agreement(candidates: Sequence[Candidate], records: Sequence[Record], tools: Tools) -> list[bool]:
    """Every judge must predict the new label. One of them never saw the source, and one never saw the donor."""
    verdicts = zip(*(_predicted(judge, records) for judge in tools.judges), strict=True)
    return [set(labels) == {candidate.label} for candidate, labels in zip(candidates, verdicts, strict=True)]


def _fluency(candidates: Sequence[Candidate], records: Sequence[Record], tools: Tools) -> list[bool]:
    """GPT-2's perplexity must be at most `coco.max_perplexity` times the source's."""
    assert tools.gpt2 is not None and tools.config.max_perplexity
    texts = [*(record.text for record in records), *(tools.examples[each.source].record.text for each in candidates)]
    new, old = np.split(np.array([losses.mean() for losses in tools.gpt2.losses(texts)]), 2)
    return (new - old <= np.log(tools.config.max_perplexity)).tolist()
