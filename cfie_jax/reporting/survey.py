"""What `check` found, for the terminal."""

from collections import Counter
from collections.abc import Sequence

from rich.table import Table

from cfie_jax.corpus.survey import Labels, Survey
from cfie_jax.reporting.terminal import console, table
from cfie_jax.support.messages import printable

BAR = 30


def print_survey(found: Survey, repairs: Sequence[str]) -> None:
    out = console()
    sizes = table(
        "Sizes, and sentence lengths in tokens", "", "records", "sentences", "tokens", "median", "99%", "longest"
    )
    for name, lengths in found.lengths.items():
        shown = [lengths[int(share * (len(lengths) - 1))] if lengths else 0 for share in (0.5, 0.99, 1)]
        sizes.add_row(printable(name), *(f"{n:,}" for n in (found.records[name], len(lengths), sum(lengths), *shown)))
    out.print(sizes)

    for labels in found.labels:
        is_empty = not any(labels.counts.values())
        out.print(f"No {labels.title.lower()} were found for this task.\n" if is_empty else _label_table(labels))

    for title, lines in (("Findings", found.findings), ("Repairs made in reading", repairs)):
        out.print(f"{title}:" if lines else f"{title}: none.")
        for line in lines:
            out.print(f"- {printable(line)}", soft_wrap=True)


def _label_table(found: Labels) -> Table:
    trained, (few, many) = next(iter(found.counts.values())), found.limits
    every = sum(found.counts.values(), Counter[str]())
    labels = table(f"{found.title}: Few up to {few}, Many from {many}", "label", *found.counts, "group")
    labels.add_column("")
    most = max(trained.values(), default=1)
    for label in sorted(every, key=lambda label: (-trained[label], label)):
        count = trained[label]
        group = "unseen" if not count else "few" if count <= few else "many" if count >= many else "medium"
        counts = (f"{split[label]:,}" for split in found.counts.values())
        labels.add_row(printable(label), *counts, group, "#" * -(-BAR * count // most))
    return labels
