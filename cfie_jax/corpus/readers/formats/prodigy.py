"""Prodigy's JSON Lines. Spans are read by their characters, so that a long text can be split into sentences."""

from collections.abc import Iterator

from cfie_jax.corpus.readers.fields import Fields
from cfie_jax.corpus.readers.marks import Link, Mark, Marked, metadata
from cfie_jax.corpus.readers.signs import annotation_key
from cfie_jax.corpus.readers.source import Source
from cfie_jax.corpus.records import UNTYPED

_ANSWERS = ("accept", "reject", "ignore")


def is_prodigy(source: Source) -> bool:
    """Returns whether the tasks have answers, or tokens with offsets and no annotations but `spans`."""
    tokens = [token for token in source.first_items("tokens") if isinstance(token, dict)]
    has_tokens = any("start" in token and "entityLabel" not in token for token in tokens)  # UBIAI's are entities.
    has_own = any(item.key_of(["spans", "relations"], list) for item in source.sample)
    return (has_tokens and (has_own or not any(map(annotation_key, source.sample)))) or any(
        item.values.get("answer") in _ANSWERS for item in source.sample
    )


def read(source: Source, item: Fields) -> Iterator[Marked]:
    answer = (item.optional("answer", str) or "accept").lower()
    if answer not in _ANSWERS:
        raise item.error(f'"answer" must be accept, reject or ignore, not {answer[:20]!r}.')
    if answer != "accept":
        source.note("a rejected or ignored task was left out", f"record {item.id}")
        return
    marks, links = [_mark(span, item) for span in item.objects("spans")], []
    if len(marks) == 1 and item.has("answer") and not item.has("tokens"):
        source.note("a yes/no task judges one span, and its other words count as no span", f"record {item.id}")
    for relation in item.objects("relations") if source.reads_links else ():
        ends = [_argument(relation, role, item) for role in ("head", "child")]
        marks += [end for end in ends if end.key not in {mark.key for mark in marks}]
        links.append(Link(ends[0].key, ends[1].key, relation.label("label")))
    labelled = source.is_labelled(item, item.has("spans") or item.has("answer"), "relations")
    extra = metadata(item.values, ["answer", *(key for key in item.values if key.startswith("_"))])
    yield Marked(item, item.id, item.get("text", str), marks, links, labelled, extra, not item.has("answer"))


def _argument(relation: Fields, role: str, item: Fields) -> Mark:
    """Without its span, an argument is the span that ends with its token, or else that token."""
    if relation.has(f"{role}_span"):
        return _mark(relation.inner(f"{role}_span"), item)
    last = relation.get(role, int)
    spans = [span for span in item.objects("spans") if span.values.get("token_end") == last]
    return _mark(spans[0] if spans else Fields({"token_start": last, "token_end": last}, item.where), item)


def _mark(span: Fields, item: Fields) -> Mark:
    if span.has("start") or not span.has("token_start"):
        start, end = span.get("start", int), span.get("end", int)
    else:
        tokens = item.objects("tokens")
        first, after = item.inclusive_range(span.get("token_start", int), span.get("token_end", int), len(tokens))
        start, end = tokens[first].get("start", int), tokens[after - 1].get("end", int)
    label = span.label("label") if span.values.get("label") else UNTYPED
    return Mark([(start, end)], label, span.optional("text", str), (start, end))
