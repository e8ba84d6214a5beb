"""Raw text, which nobody has annotated."""

import re
from collections.abc import Iterator

from cfie_jax.corpus import limits
from cfie_jax.corpus.readers.source import Source
from cfie_jax.corpus.records import Record
from cfie_jax.support.messages import CfieError

_HTML = "span|div|code|strong|title|pre|sub|sup|small|cite|ref|math|mark|kbd|var|del|ins|big|center"
_SURE = re.compile(
    "|".join(
        [
            r"\bO(\W{1,4})O\1O\b(?!\.)",
            r"</e[12]>|<START[:>]|\[/E[12]\]|<(entity|annotation|ENAMEX|\w+:NamedEntity)\b",
            r"\b\d+\t\d+\t\S+|^T\d+\t\S+ \d+ \d+",  # offsets
            r"""["'](entities|spans|ner_tags|start_offset)["']\s*:|["']start["']\s*:\s*\d+,|\[[\[(]\d+, ?\d+, ?["']""",
        ]
    )
)
_POSSIBLE = re.compile(
    "|".join(
        [
            r"(?<![A-Za-z])[BI][-_][A-Z]{2}\w*|\bO\W{1,4}O\b(?!\.)",  # B-PER
            rf">[^<>]{{1,200}}</(?!(?:{_HTML})>)[A-Za-z_]{{3,}}>",  # <PER>Ada</PER>
            r"\[[^\[\]]{1,200}\]\([A-Za-z_]+\)",  # [Ada](PER)
            r"\[[A-Z_]{3,}[ :][^\]]{0,80}[a-z][^\]]{0,80}\]",  # [PER Ada]
            r"\[\w+ : [^\]]{1,80}\]|\{\{\w+:[^}]{1,80}\}\}",  # [person : Ada], {{person:Ada}}
            r"/[A-Za-z]{1,4}( +[^\s/]{1,30}/[A-Za-z]{1,4}\b){2}",  # Ada/nr left/v Sorn/ns
        ]
    )
)
_MARKUP = re.compile(r"<\?xml\s|<!(?i:DOCTYPE)\s|<[\w:.-]+(\s[^<>]*)?>\s*<[\w!]")
_ASIDE = re.compile(r"\[[^\[\]]*\]|</\w+>|<([a-z]+)>[^<]*</\1>")
"""A line that is all one caption or one element, and so marks no words among others."""


def annotation_in(lines: list[str], kinds: int = 1) -> tuple[int, str] | None:
    """Returns the first line that shows an annotation, and what it shows, if so many do that it is no accident.

    Prose has signs such as B-BBEE or [PHOTO: Oslo] too. They count only if there are this many different `kinds`.
    """
    sure = [(number, match[0]) for number, line in enumerate(lines, 1) if (match := _SURE.search(line))]
    running = [(number, line) for number, line in enumerate(lines, 1) if not _ASIDE.fullmatch(line.strip())]
    possible = [(number, match[0]) for number, line in running for match in _POSSIBLE.finditer(line)]
    seen = possible + sure if sure or len({sign for _, sign in possible}) >= kinds else []
    is_common = len({number for number, _ in seen}) >= 0.1 * sum(bool(line.strip()) for line in lines)
    return min(seen, key=lambda sign: sign[0]) if seen and is_common else None


def check_unannotated(source: Source) -> None:
    """Refuses a file that holds annotations in a layout that no reader knows."""
    if seen := annotation_in(source.head, kinds=3 if source.options.predicting else 1):
        raise source.error(
            seen[0],
            f"{seen[1][:40]!r} in {source.head[seen[0] - 1].strip()[:80]!r} looks like an annotation, in a layout that "
            "is not read. Write a word and its tag on each line, with O as the tag outside every span; or JSON with "
            "text and [start, end, label] under entities. If this is plain text, give --format text, or --format lines "
            "for one text a line.",
        )


def check_not_markup(source: Source) -> None:
    """Refuses XML and HTML, whose tags would be taken for words, and their annotations lost."""
    opening = "\n".join(source.head[:20]).lstrip()
    if _MARKUP.match(opening) or (source.name.suffix in (".xml", ".xmi") and opening.startswith("<")):
        root = re.search(r"<[\w:.-]+", opening)
        raise CfieError(
            f"{source.path} is XML or HTML{f', which opens with {root[0][:40]}>' if root else ''}. "
            "Of XML, only BioC, DDI, i2b2 and INCEpTION's XMI are read. Export annotations in another format, "
            "and text as plain text. To take the tags for text too, give --format text."
        )


def read_by_line(source: Source) -> Iterator[Record]:
    """Yields a record for each line that is not blank. Its id is the line number."""
    return (Record(str(number), line, labelled=False) for number, line in source.file.lines() if line.strip())


def read_whole(source: Source) -> Iterator[Record]:
    """Yields one record, whose offsets are those of the file."""
    with source.file.open_text() as stream:
        text = stream.read(limits.MAX_RECORD + 1)
    if len(text) > limits.MAX_RECORD:
        raise CfieError(f"{limits.too_long(str(source.path))} For one text a line, at any size, give --format lines.")
    yield Record(source.path.name, text, labelled=False)
