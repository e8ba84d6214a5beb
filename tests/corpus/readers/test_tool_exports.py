"""The exports of annotation tools, spreadsheets, and the other formats that people bring."""

import io
import json
import zipfile

import pytest

from cfie_jax import CfieError, read
from cfie_jax.corpus import limits
from tests.builders import spans_of

TEXT = "Ada Lind left Sorn."
SPANS = [[("Ada Lind", "PER"), ("Sorn", "LOC")]]
TRIPLES = [[0, 8, "PER"], [14, 18, "LOC"]]


def region(start, end, label, text=None, key=None):
    return {"id": key, "type": "labels", "value": {"start": start, "end": end, "text": text, "labels": [label]}}


def task(*annotations, text=TEXT, name=1):
    return {
        "id": name,
        "data": {"source": "a much longer note on where it came from", "body": text},
        "annotations": annotations,
    }


def annotation(*results, **others):
    return {"result": [each | {"to_name": "body"} for each in results], **others}


def lines(*objects):
    return "".join(json.dumps(each) + "\n" for each in objects)


def zipped(**files):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for name, content in files.items():
            archive.writestr(f"{name}.jsonl", content)
    return stream.getvalue()


def triples_of(records):
    return [
        (own.spans[each.args[0]].text, each.label, own.spans[each.args[1]].text)
        for own in records
        for each in own.relations
    ]


REGIONS = [region(*each, TEXT[each[0] : each[1]], f"r{at}") for at, each in enumerate(TRIPLES)]
TOKENS, TAGS = ["Ada", "Lind", "left", "Sorn", "."], ["B-PER", "I-PER", "O", "B-LOC", "O"]
ROWS = list(zip(TOKENS, TAGS, strict=True))
OBJECTS = [{"start": start, "end": end, "label": label} for start, end, label in TRIPLES]
VALUES = json.dumps([each["value"] for each in REGIONS])

EXPORTS = {
    "studio.json": json.dumps([task(annotation(*REGIONS))]),
    "min.json": f'[{{"id": 1, "annotator": 1, "ner": {VALUES}, "body": "{TEXT}"}}]',
    "studio.csv": f'annotator,id,label,text\n1,1,"{VALUES.replace(chr(34), 2 * chr(34))}",{TEXT}\n',
    "doccano.jsonl": lines({"text": TEXT, "label": TRIPLES}),
    "old-doccano.txt": lines({"data": TEXT, "labels": TRIPLES}),
    "doccano.zip": zipped(
        a=lines({"id": 1, "text": TEXT, "label": []}), b=lines({"id": 1, "text": TEXT, "label": TRIPLES})
    ),
    "prodigy.jsonl": lines({"text": "No.", "answer": "reject"}, {"text": TEXT, "spans": OBJECTS, "answer": "accept"}),
    "hub.jsonl": lines({"tokens": TOKENS, "ner_tags": TAGS}),
    "hub.csv": f'tokens,ner_tags\n"{TOKENS}",{str(TAGS).replace(",", "")}\n',
    "spaced.tsv": f"text\tlabels\n{' '.join(TOKENS)}\t{' '.join(TAGS)}\n",
    "tokens.csv": 'A "draft\n\nTAG;Word;Sentence #\n' + "".join(f"{tag};{word};1\r\n" for word, tag in ROWS),
    "blanks.csv": "word,label\n" + "".join(f"{word},{tag.strip('O') if tag == 'O' else tag}\n" for word, tag in ROWS),
    "spans.csv": "text,start,end,label\n" + "".join(f"{TEXT},{a},{b},{label}\n" for a, b, label in TRIPLES),
    "tree.txt": "# text = Ada Lind left Sorn.\n"
    + "".join(f"{at}\t{word}\t_\tX\t_\t_\t{at - 1}\tdep\t_\tNER={tag}\n" for at, (word, tag) in enumerate(ROWS, 1)),
}


@pytest.mark.parametrize("name", EXPORTS)
def test_every_export_gives_the_same_spans(write, name):
    assert spans_of(read(write(name, EXPORTS[name]), "ner")) == SPANS


@pytest.mark.parametrize("sentences", [False, True])
def test_a_docbin(write, sentences):
    import spacy
    from spacy.tokens import DocBin

    doc = spacy.blank("en")(f"{TEXT}\n\nThen  rain.")
    doc.ents = [doc.char_span(*each) for each in TRIPLES]
    content = DocBin(docs=[spacy.pipeline.Sentencizer()(doc) if sentences else doc]).to_bytes()
    [record] = read(write("corpus.bin", content), "ner")
    assert (spans_of([record]), record.text, len(record.sentences())) == (SPANS, doc.text, 2 * sentences)
    with pytest.raises(CfieError, match="not a DocBin"):
        read(write("cut.spacy", content[:-30]), "ner")


def test_brat_gives_each_task_its_own(write):
    text = write("corpus/part/a.txt", "Ada\r\nLind left Sorn.")
    notes = "R1\tFrom Arg2:T2 Arg1:E1\nT1\tPER 0 3;5 9\tAda Lind\nT2\tLOC 15 19\tSorn\n"
    notes += "T3\tGo 10 14\tleft\nE1\tGo:T3 Who:T1\n"
    for path in (write("corpus/part/a.ann", notes), text, text.parents[1]):
        assert spans_of(read(path, "ner")) == [[("Ada\r\nLind", "PER"), ("Sorn", "LOC")]]
    assert spans_of(read(text, "ed")) == [[("left", "Go")]]
    assert triples_of(read(text, "re")) == [("left", "From", "Sorn")]
    with pytest.raises(CfieError, match=r"a\.ann, line 2: a span says 'Sarn'"):
        read(write("corpus/part/a.ann", "T1\tPER 0 3\tAda\nT2\tLOC 15 19\tSarn\n"), "ner")


@pytest.mark.parametrize(
    ("before", "shift", "unit"),
    [("😀😀 ", 5, "UTF-16"), ("Hi\r\n", 3, "CRLF"), ("🇸🇪 e\u0301 ", 4, "grapheme"), ("😀 ", 2, None)],
)
@pytest.mark.parametrize("stored", [False, True])
def test_offsets_in_another_unit_are_converted_with_a_warning(write, caplog, before, shift, unit, stored):
    regions = [region(a + shift, b + shift, label, TEXT[a:b] if stored else None) for a, b, label in TRIPLES]
    assert spans_of(read(write("a.json", json.dumps([task(annotation(*regions), text=before + TEXT)])), "ner")) == SPANS
    assert unit in caplog.text if unit else not caplog.text


def test_label_studio_takes_the_ground_truth_and_never_a_cancelled_annotation(write, caplog):
    truth, later = annotation(*REGIONS, ground_truth=True, updated_at="1"), annotation(updated_at="2")
    tasks = [task(truth, later), task(annotation(*REGIONS, was_cancelled=True), name=2), task(annotation(), name=3)]
    records = read(write("a.json", json.dumps(tasks)), "ner")
    assert (spans_of(records), [each.labelled for each in records]) == ([*SPANS, [], []], [True, False, True])
    assert "several annotations" in caplog.text and "record 2" in caplog.text


LINK = {"type": "relation", "from_id": "r1", "to_id": "r0", "direction": "left", "labels": ["from"]}
PAIR = {"h": {"pos": [0, 2]}, "t": {"pos": [3, 4]}, "relation": "from"}
RELATIONS = {
    "studio.json": json.dumps([task(annotation(LINK, *REGIONS))]),
    "doccano.jsonl": lines(
        {
            "text": TEXT,
            "entities": [
                {"id": 9 - at, "start_offset": a, "end_offset": b, "label": c} for at, (a, b, c) in enumerate(TRIPLES)
            ],
            "relations": [{"from_id": 9, "to_id": 8, "type": "from"}],
        }
    ),
    "prodigy.jsonl": lines(
        {
            "text": TEXT,
            "answer": "accept",
            "relations": [{"head_span": OBJECTS[0], "child_span": OBJECTS[1], "label": "from"}],
        }
    ),
    "opennre.txt": lines({"token": TOKENS} | PAIR),
    "literal.txt": repr({"token": TOKENS} | PAIR),
    "pairs.tsv": f'Relation\tObject\tSubject\tSentence\nfrom\tsorn\tAda Lind\t"So" {TEXT} Sornby\n',
}


@pytest.mark.parametrize("name", RELATIONS)
def test_every_export_gives_the_same_relation(write, name):
    assert triples_of(read(write(name, RELATIONS[name]), "re")) == [("Ada Lind", "from", "Sorn")]


def test_lone_quotation_marks_do_not_swallow_rows(write):
    [record] = read(write("a.tsv", 'token\ttag\n"\tO\nAda\tB-PER\n"\tO\n'), "ner")
    assert record.tokens == ['"', "Ada", '"']


def test_a_table_of_texts_is_unlabelled_and_keeps_its_other_columns(write):
    [record] = read(write("a.csv", 'id,text,year\nx,"One,\ntwo",1999\n'), "ner")
    assert (record.id, record.text, record.labelled, record.extra) == ("x", "One,\ntwo", False, {"year": "1999"})


def test_a_tag_without_a_prefix_among_prefixed_ones_is_reported(write, caplog):
    assert spans_of(read(write("a.conll", "a B-X\nb X\nc 0\nd O\n"), "ner")) == [[("a b", "X")]]
    assert "'X' has no prefix" in caplog.text and "0 was read as O, 1 time(s): line 3" in caplog.text


def test_phee_gives_its_triggers_and_documents(shared):
    records = read(shared / "data/phee/dev.json", "ed")
    assert (len(records), records[0].doc_id, spans_of(records[:1])) == (961, "10907391", [[("occur", "Adverse_event")]])


@pytest.mark.parametrize(
    ("name", "content", "task", "problem"),
    [
        ("a.csv", "token,tag\na,O\n3,5,O\n", "ner", "line 3: 3 cells"),
        ("a.csv", "token,tag\na,O\nb,\n", "ner", "line 3: the tag is empty"),
        ("a.csv", "x,y\na,b\n", "ner", "no header names"),
        ("a.csv", "sentence,head,tail,relation\nA b,A,c,r\n", "re", "line 2: the tail 'c' is not in"),
        ("a.csv", "sentence,head,tail,relation\nA b,A,b,r\n", "ner", "Use the task re"),
        ("a.json", EXPORTS["min.json"], "re", "holds no relations"),
        ("a.json", json.dumps([task(annotation(*REGIONS), text="https://x/a.txt")]), "ner", "an address"),
        ("a.json", json.dumps([task(annotation(LINK, REGIONS[0]), name=7)]), "re", "record 7: .*r1"),
        ("a.json", '[{"text": "a"},\n{"text": "b"}', "ner", "line 2: .*not closed"),
        ("a.txt", "{'h': __import__('os').getpid()}", "re", "line 1: .*neither JSON nor"),
        ("a.jsonl", lines({"tokens": ["a"], "ner_tags": [1]}), "ner", "ner_tags.*--labels"),
        ("a.conll", "é O\nè O\n".encode() + b"\xe9 O\n", "ner", "line 3: the encoding"),
        ("a.jsonl", '{"text": "a", "x": ' + "[" * 101 + "]" * 101 + "}", "ner", "nested up to 100"),
        ("a.jsonl", '{"x": ' + "[" * 100_000, "ner", "nested up to 100"),
        ("a.conll", "a O\n" * 50_001, "ner", "up to 50,000 tokens"),
        ("a.jsonl", lines({"text": "a" * limits.MAX_RECORD}), "ner", "line 1: .*10,000,000 characters"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_input_is_refused_with_its_place(write, name, content, task, problem):
    with pytest.raises(CfieError, match=f"{name}.*{problem}"):
        read(write(name, content), task)


def test_an_archive_is_refused_once_it_unpacks_beyond_the_limit(write, monkeypatch):
    monkeypatch.setattr(limits, "MAX_FILE", 10)
    for name in ("doccano.zip", "doccano.jsonl"):
        with pytest.raises(CfieError, match="Split it"):
            read(write(name, EXPORTS[name]), "ner")


@pytest.mark.parametrize(("second", "sentences"), [(1, 1), ("", 1), (2, 2)])
def test_the_id_decides_where_a_sentence_ends_and_not_a_blank_row(write, second, sentences):
    assert len(read(write("a.csv", f"sentence_id,word,tag\n1,Ada,B-PER\n,,\n{second},left,O\n"), "ner")) == sentences
