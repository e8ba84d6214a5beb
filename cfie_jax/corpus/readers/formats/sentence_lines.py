"""A sentence on each line: with its tags in another file, or as spaCy's `word|POS|tag` or `word/tag`."""

import re
from collections.abc import Iterator
from itertools import zip_longest

from cfie_jax.corpus.readers.source import Source
from cfie_jax.corpus.readers.tagged import Sentence
from cfie_jax.corpus.readers.tags import is_tag
from cfie_jax.corpus.text import existing
from cfie_jax.support.messages import CfieError

_ITEM = re.compile(r"[^ \t]+")


def read_seq(source: Source) -> Iterator[Sentence]:
    """ATIS has the sentences in `seq.in`, and their tags on the same lines of `seq.out`, if there is one."""
    tag_file = source.beside("seq.out")
    labelled = existing(tag_file.path)
    lines = zip_longest(source.file.lines(), tag_file.lines() if labelled else (), fillvalue=(0, ""))
    for number, ((_, line), (_, tag_line)) in enumerate(lines, 1):
        words, tags = _ITEM.findall(line), tag_line.split()
        if labelled and len(tags) != len(words):
            problem = f"{len(tags)} tags for {len(words)} words in {source.path.name}."
            source.skip(CfieError(f"{tag_file.path}, line {number}: {problem}"))
        elif words:
            yield Sentence(str(number), words, {"seq.out": tags} if labelled else {}, f"line {number}", "seq.out")


def joiner_of(source: Source) -> str | None:
    """Returns the character that joins nearly every word to a tag, if there is one."""
    lines = [line.split() for line in source.head[:200]]
    items = [item for line in lines for item in line]
    for joiner in "|/_\\" if any(len(line) > 1 for line in lines) else "":
        tags = [item.rpartition(joiner)[2] for item in items if joiner in item[1:]]
        if len(tags) > 0.9 * len(items) and ("O" in tags or 3 * tags.count("o") > len(tags) or all(map(is_tag, tags))):
            return joiner
    return None


def read_inline(source: Source) -> Iterator[Sentence]:
    joiner = joiner_of(source) or "|"
    fields = min((item.count(joiner) for line in source.head for item in line.split() if joiner in item), default=1)
    for number, line in source.file.lines():
        rows = [item.rsplit(joiner, fields) for item in _ITEM.findall(line)]
        if odd := [joiner.join(row) for row in rows if len(row) <= fields or not row[0]]:
            source.skip(source.error(number, f"{odd[0][:60]!r} is not a word with {fields} field(s) after {joiner}."))
        elif rows:
            words, *others, last = zip(*rows, strict=True)
            columns = {f"field {at}": cells for at, cells in enumerate(others, 2)} | {"the last field": last}
            yield Sentence(str(number), words, columns, f"line {number}", "the last field")
