"""new_context: puts all the words between a donor's arguments between an example's, and takes the donor's label."""

from collections import Counter
from collections.abc import Iterator, Sequence

from cfie_jax.augmentation.edits import Candidate, with_pair
from cfie_jax.augmentation.examples import Example
from cfie_jax.augmentation.generator import Generator, Job, Tools
from cfie_jax.augmentation.recombine.grafting import Stretch, as_edit, graft


def _between(example: Example) -> Stretch | None:
    """Returns the words between a pair's arguments, if there are any and the pair is in one sentence."""
    (_, start), (end, _), *others = sorted(example.ranges)
    return (
        Stretch(example.record, start, end)
        if start < end and not others and len(example.record.sentences()) == 1
        else None
    )


def _new_context(jobs: Sequence[Job], tools: Tools, counts: Counter[str]) -> Iterator[Candidate]:
    for source, donors in jobs:
        for donor in donors:
            old, new = _between(source), _between(donor)
            in_same_order = (source.ranges[0] < source.ranges[1]) == (donor.ranges[0] < donor.ranges[1])
            if old and new and in_same_order and list(old.tokens) != list(new.tokens):
                record, spans, _ = graft(old, new)
                record = with_pair(record, source, [spans[index] for index in source.args], donor.label)
                edit = as_edit(old.start, old.end, new.tokens)
                yield Candidate(source.number, donor.number, donor.label, (edit,), record=record)


NEW_CONTEXT = Generator(_new_context)
