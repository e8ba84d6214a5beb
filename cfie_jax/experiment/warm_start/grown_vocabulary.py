"""Growing a trained model's vocabulary by that of further training data. Nothing that it knew is dropped."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from cfie_jax.batching.pairing import Pairing
from cfie_jax.batching.structure import Links, SpanShapes
from cfie_jax.batching.vocabulary import Vocabulary
from cfie_jax.support.messages import CfieError


def grown(old: Vocabulary, new: Vocabulary, words: Iterable[str]) -> Vocabulary:
    """Returns the union of two vocabularies. `words` are those that `new` was built from, which it has only as hashes.

    A label's count is the larger of its two, since the new data may hold the old.
    """
    _check_negative(old, new)
    arguments = _argument_types(old, new)
    labels = sorted({*old.labels, *new.labels}, key=lambda label: (label in arguments, label))

    def counts(of_old: Sequence[int], of_new: Sequence[int]) -> list[int]:
        return _larger(labels, zip(old.labels, of_old, strict=True), zip(new.labels, of_new, strict=True))

    salted, distinct, trained = old if old.words else new, sorted(set(words)), set(new.words)
    keys = zip(salted.keys(distinct), new.keys(distinct), strict=True)
    return Vocabulary(
        words=list(dict.fromkeys([*old.words, *(key for key, own in keys if own in trained)])),
        chars=_union(old.chars, new.chars),
        pos=_union(old.pos, new.pos),
        entity_tags=_union(old.entity_tags, new.entity_tags),
        deprels=_union(old.deprels, new.deprels),
        labels=labels,
        mentions=counts(old.mentions, new.mentions),
        tokens=counts(old.tokens, new.tokens),
        pairing=old.pairing and new.pairing and _pairing(old.pairing, new.pairing),
        annotated=new.annotated and counts(old.annotated or old.mentions, new.annotated),
        salt=salted.salt,
        shapes=old.shapes and new.shapes and _shapes(old.shapes, new.shapes),
        shared_rows=max(old.shared_rows, new.shared_rows),
        links=_links(old, new, labels, len(arguments)),
    )


def _check_negative(old: Vocabulary, new: Vocabulary) -> None:
    negatives = {old.negative, new.negative} - {None}
    related = {label for each in (old, new) for label in (each.links or each).labels}
    if len(negatives) > 1 or negatives & related:
        raise CfieError(
            f"The negative label is {old.negative or 'none'} in the model of train.start_from and "
            f"{new.negative or 'none'} here. Set --config.data.negative_label={old.negative or ''}."
        )


def _argument_types(old: Vocabulary, new: Vocabulary) -> set[str]:
    """Returns the span labels that stay mere arguments of events: neither the old model's triggers nor new ones."""
    triggers = {new.labels[first] for _, first, _ in new.links.signatures} if new.links else set()
    arguments = {label for each in (old, new) for label in each.labels[each.standalone_labels :]}
    return arguments - triggers - set(old.labels[: old.standalone_labels])


def _pairing(old: Pairing, new: Pairing) -> Pairing:
    if old.arity != new.arity:
        raise CfieError(
            f"The relations of the model of train.start_from have {old.arity} arguments, and these have {new.arity}."
        )
    return replace(
        old,
        negative=old.negative or new.negative,
        all_pairs=new.all_pairs,
        reach=max(old.reach, new.reach),
        in_order=old.in_order and new.in_order,
        types=list(map(_union, old.types, new.types)),
    )


def _shapes(old: SpanShapes, new: SpanShapes) -> SpanShapes:
    width, most_labels = max(old.width, new.width), max(old.most_labels, new.most_labels)
    return SpanShapes(width, most_labels, old.nest or new.nest, old.cross or new.cross, max(old.per_word, new.per_word))


def _links(old: Vocabulary, new: Vocabulary, span_labels: Sequence[str], argument_types: int) -> Links | None:
    if old.links is None or new.links is None:
        return None
    both, labels = (old.links, new.links), _union(old.links.labels, new.links.labels)
    signatures = {
        (labels.index(links.labels[label]), *(span_labels.index(types[end]) for end in ends))
        for links, types in zip(both, (old.labels, new.labels), strict=True)
        for label, *ends in links.signatures
    }
    return Links(
        labels=labels,
        counts=_larger(labels, *(zip(each.labels, each.counts, strict=True) for each in both)),
        negative=old.links.negative or new.links.negative,
        argument_types=argument_types,
        signatures=sorted(map(list, signatures)),
        most_labels=max(each.most_labels for each in both),
        loops=any(each.loops for each in both),
        overlap=any(each.overlap for each in both),
        shared=any(each.shared for each in both),
        reach=max(each.reach for each in both),
        per_word=max(each.per_word for each in both),
    )


def _union(old: Sequence[str], new: Sequence[str]) -> list[str]:
    return sorted({*old, *new})


def _larger(labels: Sequence[str], *counted: Iterable[tuple[str, int]]) -> list[int]:
    tables = [dict(each) for each in counted]
    return [max(table.get(label, 0) for table in tables) for label in labels]
