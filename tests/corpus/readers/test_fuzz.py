"""Seeded property tests: whatever a reader is given, it gives sound records or our own error."""

import contextlib
import json
import os
import re

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from cfie_jax import CfieError, read
from cfie_jax.corpus.readers.format_table import FORMATS
from cfie_jax.corpus.records import json_lines, token_offsets
from tests.corpus.readers.test_layouts import CONTAINERS, LAYOUTS
from tests.corpus.readers.test_linked_corpora import CORPORA
from tests.corpus.readers.test_tool_exports import EXPORTS, RELATIONS

SEEDS = [*EXPORTS.items(), *RELATIONS.items(), *CORPORA.items()]
SEEDS += [("a.ann", "T1\tPER 0 3;4 8\tAda Lind\nT2\tGo 9 13\tleft\nE1\tGo:T2 Who:T1\nR1\tTo Arg1:T1 Arg2:E1\n")]
SEEDS += [("a.conll", "-DOCSTART- O\n\n1 Ada B-PER\n2 left O\n"), ("b.txt", '1\t"<e1>a</e1> <e2>b</e2>"\nOther\n')]
SEEDS += [*LAYOUTS.items(), *((name, write(str)) for name, write in CONTAINERS.items())]
SEEDS += [("a.conllup", "# relations = 1;1;2;2;r\n1\tAda\tB-A|B-B\n2\tSorn\tB-A\n"), ("b.ann", "*\tSame T1 T2\n")]
V2 = {
    "id": 1,
    "paragraphs": [{"sentences": [{"tokens": [{"orth": "Ada", "ner": "U-PER"}, {"orth": "left", "ner": "O"}]}]}],
}
ONEIE = {
    "tokens": ["Ada", "left"],
    "entity_mentions": [{"id": "E", "start": 0, "end": 1, "entity_type": "PER"}],
    "relation_mentions": [{"relation_type": "r", "arguments": [{"entity_id": "E"}] * 2}],
    "event_mentions": [
        {"event_type": "Go", "trigger": {"start": 1, "end": 2}, "arguments": [{"entity_id": "E", "role": "Who"}]}
    ],
}
DYGIE = {
    "sentences": [["a", "b"]],
    "ner": [[[0, 0, "X"]]],
    "relations": [[[0, 0, 1, 1, "r"]]],
    "events": [[[[1, "Go"], [0, 0, "Who"]]]],
}
GLINER = {"tokenized_text": ["a", "b"], "ner": [[0, 0, "X"]]}
SEEDS += [(f"{at}.json", json.dumps(value)) for at, value in enumerate([V2, ONEIE, DYGIE, GLINER])]
KEYS = """id text tokens token spans events content mention sent_id offset start end label labels type event_type heads
data annotations result value relations args ner_tags h t pos sentence event ner entities answer ents orth trigger"""
PIECES = [
    "",
    " ",
    "\n",
    "\r",
    "\t",
    ",",
    ";",
    '"',
    "[",
    "]",
    "{",
    "-1",
    "9" * 30,
    "O",
    "B-",
    "|",
    "#",
    "😀",
    "\ufeff",
    "\0",
    "²",
]
JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-2, 20) | st.floats() | st.sampled_from([*PIECES, "a b", "\ud800"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS.split()), inner, max_size=5),
    max_leaves=12,
)
fuzzing = settings(
    max_examples=int(os.environ.get("CFIE_FUZZ_EXAMPLES", 30)),
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)


def check(path, formats=(None,)):
    has_events = path.suffix == ".ann" or b"event" in path.read_bytes()
    for format in formats:
        for task in ["ner", "ed", "re"] + ["joint", "events"] * has_events:
            with contextlib.suppress(CfieError):
                records = read(path, task, format=format)
                assert len([*json_lines(records)]) == len(records) > 0
                for record in records:
                    assert not record.tokens or token_offsets(record.text, record.tokens)
                    assert all(span.label and span.text == record.text[span.start : span.end] for span in record.spans)
                    assert all(0 <= at < len(record.spans) for each in record.relations for at in each.args)


@fuzzing
@given(
    content=st.binary(max_size=40)
    | st.lists(st.sampled_from([*PIECES, "a", "1", "text"])).map("".join)
    | JSON.map(json.dumps)
)
def test_anything_in_any_format(write, content):
    check(write("fuzz", content), (None, *FORMATS))


@pytest.mark.parametrize(("name", "content"), SEEDS, ids=[name for name, _ in SEEDS])
@fuzzing
@given(
    edits=st.lists(st.tuples(st.integers(0, 2000), st.integers(0, 12), st.sampled_from(PIECES)), min_size=1, max_size=3)
)
def test_a_damaged_export(write, name, content, edits):
    damaged = content if isinstance(content, bytes) else content.encode()
    for place, length, piece in edits:
        at = place % (len(damaged) + 1)
        damaged = damaged[:at] + piece.encode() + damaged[at + length :]
    write("a.txt", "Ada Lind left Sorn.")
    check(write(name, damaged))


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


@pytest.mark.parametrize(
    "content", [content for name, content in SEEDS if re.search("json|nre", name) and "wrapped" not in name], ids=len
)
@fuzzing
@given(data=st.data(), other=JSON)
def test_an_export_with_a_wrong_value(write, content, data, other):
    value = json.loads(content.splitlines()[-1])
    holder, key = data.draw(st.sampled_from([*places(value)]))
    holder[key] = other
    check(write("a.json", json.dumps(value)))
