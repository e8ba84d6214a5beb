"""Raw text, which nobody has annotated."""

from pathlib import Path

from cfie_jax.corpus.records import Record
from cfie_jax.corpus.tags import TagOptions
from cfie_jax.corpus.text import numbered_lines


def read_by_line(text: str, path: Path, options: TagOptions) -> list[Record]:
    """A record for each line that is not blank. Its id is the line number."""
    return [Record(str(number), line, labelled=False) for number, line in numbered_lines(text) if line.strip()]


def read_whole(text: str, path: Path, options: TagOptions) -> list[Record]:
    """One record, whose offsets are those of the file."""
    return [Record(path.name, text, labelled=False)]
