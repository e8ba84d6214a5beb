"""`cfie convert`."""

import argparse
from collections import Counter
from collections.abc import Iterator

from cfie_jax.commands.conversion import read_options, tokenised, with_unrelated_apart, without_unfit_tokens
from cfie_jax.commands.output import check_output, write_output
from cfie_jax.corpus.readers import read_in_parts
from cfie_jax.corpus.records import Record, finds_links, finds_spans
from cfie_jax.support.messages import inform


def run(flags: argparse.Namespace) -> None:
    check_output(flags)
    counts: Counter[str] = Counter()

    def converted() -> Iterator[Record]:
        for part in read_in_parts(flags.input, read_options(flags, flags.task)):
            records = list(map(without_unfit_tokens, tokenised(part, flags.task, flags.spacy_model, flags.input)))
            for record in records:
                counts.update(records=1, spans=len(record.spans), pairs=len(record.relations))
            yield from records if finds_spans(flags.task) else with_unrelated_apart(records)

    write_output(flags.output, converted())
    pairs = f" and {counts['pairs']:,} pair(s)" if finds_links(flags.task) else ""
    inform(f"Wrote {counts['records']:,} record(s) with {counts['spans']:,} span(s){pairs}.")
