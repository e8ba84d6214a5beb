"""Files that fit a wrong reading too: offsets in other units, another tag for O, markup, several texts in a task."""

import json

import pytest
import spacy
from spacy.tokens import DocBin, Span

from cfie_jax import CfieError, read
from cfie_jax.config.schema import freeze
from cfie_jax.corpus.records import Record, from_tokens, write_records
from cfie_jax.corpus.splits.loading import load_splits
from cfie_jax.suggesting.writing import Suggestion, label_studio_file
from tests.builders import spans_of
from tests.corpus.readers.test_tool_exports import annotation, lines, region, task

TEXTS = ["Déjà vu for Umbrella Works in Málaga today", "Then we saw Zoë leave for Sorn.", "All went to Upper Vale."]
NAMES = [["Umbrella Works", "Málaga"], ["Zoë", "Sorn"], ["Upper Vale"]]
UNITS = {
    "UTF-8 bytes": lambda text, a, b: (len(text[:a].encode()), len(text[:b].encode())),
    "up to a span's last character": lambda text, a, b: (a, b - 1),
    "from 1, up to": lambda text, a, b: (a + 1, b),
    "words": lambda text, a, b: (len(text[:a].split()), len(text[:b].split())),
    "words, up to": lambda text, a, b: (len(text[:a].split()), len(text[:b].split()) - 1),
}


def counted(unit, key="entities", stored=False, texts=TEXTS, names=NAMES):
    def span(text, name):
        start, end = UNITS[unit](text, text.index(name), text.index(name) + len(name))
        return {"start": start, "end": end, "label": "X"} | ({"text": name} if stored else {})

    return [{"text": text, key: [span(text, name) for name in own]} for text, own in zip(texts, names, strict=True)]


@pytest.mark.parametrize("unit", UNITS)
@pytest.mark.parametrize(("key", "stored"), [("entities", False), ("entities", True), ("spans", False)])
def test_offsets_in_the_one_unit_that_fits_are_converted(write, caplog, unit, key, stored):
    records = read(write("a.jsonl", lines(*counted(unit, key, stored))), "ner")
    assert [[span.text for span in each.spans] for each in records] == NAMES and unit in caplog.text


def test_bytes_are_noticed_after_many_ascii_texts(write):
    rows = counted("UTF-8 bytes")
    assert read(write("a.jsonl", lines(*[rows[2]] * 600, rows[0])), "ner")[-1].spans[1].text == "Málaga"


def test_a_few_spans_inside_words_do_not_change_the_unit(write):
    rows = [{"text": "The Germans left Sorn", "entities": [[4, 10, "X"], [17, 21, "X"]]}] * 3
    rows.append({"text": "Ada left Sorn now", "entities": [[0, 3, "X"]]})
    assert spans_of(read(write("a.jsonl", lines(*rows)), "ner"))[0] == [("German", "X"), ("Sorn", "X")]


def test_word_offsets_that_depend_on_the_tokenizer_are_refused(write):
    rows = counted("words", texts=[*TEXTS, "Well, then Ada left us"], names=[*NAMES, ["Ada"]])
    with pytest.raises(CfieError, match=r"line 4.*'then' or 'Ada'.*\"tokens\""):
        read(write("a.jsonl", lines(*rows)), "ner")


@pytest.mark.parametrize("name", ["a.conll", "a.txt"])
@pytest.mark.parametrize(("outside", "prefix"), [("OUT", "B-"), ("X", "B-"), ("OTHER", "")])
def test_the_commonest_bare_tag_of_a_file_without_o_is_outside(write, name, outside, prefix):
    rows = f"We {outside}\nsaw {outside}\nAda {prefix}PER\nin {outside}\nSorn {prefix}LOC\n\n"
    assert spans_of(read(write(name, rows * 2), "ner")) == [[("Ada", "PER"), ("Sorn", "LOC")]] * 2


@pytest.mark.parametrize("opening", ['<?xml version="1.0"?>\n', ""])
def test_markup_is_not_taken_for_prose(write, opening):
    path = write("a.txt", f'{opening}<notes>\n<TEXT>Ada left.</TEXT>\n<NAME start="0" end="3"/>\n</notes>\n')
    with pytest.raises(CfieError, match=r"XML.*<notes>"):
        read(path, "ner")
    assert read(path, "ner", format="text")[0].text == path.read_text()


@pytest.mark.parametrize("has_sentences", [False, True])
def test_a_docbins_relations_are_read(tmp_path, has_sentences):
    nlp = spacy.blank("en")
    doc = (nlp.add_pipe("sentencizer") if has_sentences else lambda doc: doc)(nlp.make_doc("Ada Lind joined Acme."))
    doc.ents = [Span(doc, 0, 2, "PER"), Span(doc, 3, 4, "ORG")]
    doc.user_data["._.", "rel", None, None] = {(0, 3): {"joins": 1.0, "owns": 0.0}, (3, 0): {"joins": 0.0}}
    DocBin(docs=[doc], store_user_data=True).to_disk(tmp_path / "a.spacy")
    [record] = read(tmp_path / "a.spacy", "joint")
    assert record.labelled and [(each.args, each.label) for each in record.relations] == [((0, 1), "joins")]


@pytest.mark.parametrize("is_flat", [False, True])
def test_each_text_of_a_task_keeps_its_own_spans(write, is_flat):
    def mail(number, subject, body):
        values = {
            name: {"start": text.index("Acme"), "end": text.index("Acme") + 4, "text": "Acme", "labels": ["ORG"]}
            for name, text in (("top", subject), ("rest", body))
            if "Acme" in text
        }
        data, results = (
            {"subject": subject, "body": body},
            [{"to_name": to, "value": each} for to, each in values.items()],
        )
        if is_flat:
            return data | {"id": number, "annotation_id": number} | {name: [each] for name, each in values.items()}
        return {"id": number, "data": data, "annotations": [{"result": results}]}

    tasks = [mail(1, "From Acme", "We at Acme are writing."), mail(2, "Hello", "Acme wrote.")]
    records = read(write("a.json", json.dumps(tasks)), "ner")
    assert [(each.id, each.doc_id, [span.start for span in each.spans]) for each in records] == [
        *(("1:subject", "1", [5]), ("1:body", "1", [6]), ("2:subject", "2", []), ("2:body", "2", [0]))
    ]


def test_a_task_without_spans_has_the_text_that_the_others_annotate(write):
    tasks = [task(annotation(region(0, 3, "PER", "Ada")), text="Ada left."), task(annotation(), text="No.", name=2)]
    assert [each.text for each in read(write("a.json", json.dumps(tasks)), "ner")] == ["Ada left.", "No."]


def test_a_suggested_text_keeps_its_document_through_label_studio(write):
    given = Record("7", "Hi.", doc_id="mail 3")
    tasks = json.loads(b"".join(label_studio_file([Suggestion(given, given, "a reason longer than the text")])))
    [record] = read(write("a.json", json.dumps([each | {"annotations": [{"result": []}]} for each in tasks])), "ner")
    assert (record.text, record.doc_id) == ("Hi.", "mail 3")


def test_further_training_records_are_read_as_the_corpus_is_unless_they_are_plainly_otherwise(write, tmp_path):
    def added(path):
        files = {f"data.{name}": write(name, f"{name} 1\n".encode("cp1251")) for name in ("train", "dev")}
        settings = {
            "data.encoding": "cp1251",
            "data.format": "conll",
            "data.labels": "O,B-X,I-X",
            "data.tag_mode": "strict",
        }
        config = freeze(settings | {key: str(each) for key, each in (files | {"data.augment": path}).items()})
        return spans_of(load_splits(config)["train"][1:])

    assert added(write("more.txt", "Жо 1\nи 0\nдля 2\n".encode("cp1251"))) == [[("Жо", "X")]]
    write_records(tmp_path / "more.jsonl", [from_tokens("1", ["Жо"], [(0, 1, "X")])])
    assert added(tmp_path / "more.jsonl") == [[("Жо", "X")]]
