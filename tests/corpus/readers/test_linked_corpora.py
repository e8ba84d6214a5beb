"""One linked sentence in each format of the biomedical and document-level corpora, and their quirks."""

import json

import pytest

from cfie_jax import CfieError, read
from cfie_jax.corpus import limits

TEXT = "Zoë took 😀 brannol."
ADA, DRUG = (0, 3, "PER"), (11, 18, "DRUG")
LINKED = [("Zoë", "PER", "takes", "brannol", "DRUG")]


def bioc_annotation(name, start, end, label, shift=7):
    place = {"offset": start + shift, "length": end - start}
    return {
        "id": name,
        "infons": {"type": label, "identifier": f"C{name},X"},
        "text": TEXT[start:end],
        "locations": [place],
    }


def bioc(relation):
    title = {"offset": 0, "infons": {}, "text": "Title."}
    sentence = {"offset": 7, "text": TEXT, "annotations": [bioc_annotation("1", *ADA), bioc_annotation("2", *DRUG)]}
    passages = [title, {"offset": 7, "infons": {}, "sentences": [sentence]}]
    return json.dumps({"documents": [{"id": "d", "passages": passages, "relations": [relation]}]})


def confirmed(name, start, end, label, **flags):
    return {"id": name, "start": start, "end": end, "cui": label, "validated": True, "correct": True} | flags


MEDCAT = {
    "text": TEXT,
    "annotations": [
        confirmed(1, *ADA),
        confirmed(2, *DRUG),
        confirmed(3, 4, 8, "X", deleted=True),
        confirmed(4, 4, 8, "Y", validated=False),
    ],
    "relations": [{"start_entity": 1, "end_entity": 2, "relation": "takes"}],
}
CORPORA = {
    "bioc nodes.json": bioc({"infons": {"type": "takes"}, "nodes": [{"refid": "1"}, {"refid": "2"}]}),
    "bioc concepts.json": bioc({"infons": {"entity1": "C1", "entity2": "C2", "type": "takes", "novel": "No"}}),
    "bioc.xml": f"""<!DOCTYPE collection SYSTEM "BioC.dtd"><collection><document><id>d</id><passage><offset>0</offset>
        <text>{TEXT}</text><annotation id="1"><infon key="type">PER</infon><infon key="MESH">A</infon>
        <location offset="0" length="4"/><text>Zoë</text></annotation><annotation id="2"><infon key="type">DRUG</infon>
        <infon key="MESH">B</infon><location offset="15" length="7"/><text>brannol</text></annotation></passage>
        <relation><infon key="relation">takes</infon><infon key="Person">A</infon><infon key="Drug">B</infon></relation>
        </document></collection>""",
    "pubtator.txt": f"7|t|Title.\n7|a|{TEXT}\n7\t7\t10\tZoë\tPER\tA\n7\t18\t25\tbrannol\tDRUG\tB|C\n7\ttakes\tA\tC\n",
    "ddi.xml": f"""<document id="d"><sentence id="d.s0" text="{TEXT}"><entity id="a" charOffset="0-2" type="PER"/>
        <entity id="b" charOffset="11-17" type="DRUG" text="brannol"/><pair e1="a" e2="b" ddi="true" type="takes"/>
        </sentence></document>""",
    "i2b2.xml": f"""<r><TEXT><![CDATA[{TEXT}]]></TEXT><TAGS><NAME id="a" start="0" end="3" TYPE="PER"/>
        <DRUG id="b" spans="11~18" text="brannol"/><TLINK fromID="a" toID="b" type="takes"/></TAGS></r>""",
    "inception.xmi": f"""<xmi:XMI xmlns:xmi="http://www.omg.org/XMI" xmlns:c="http:///webanno/custom.ecore">
        <c:Span xmi:id="2" sofa="1" begin="0" end="3" label="PER"/><c:Drug xmi:id="3" sofa="1" begin="12" end="19"
        sure="true" kind="DRUG"/><c:Relation xmi:id="4" sofa="1" begin="12" end="19" Governor="2" Dependent="3"
        label="takes"/><Sofa xmi:id="1" sofaString="{TEXT}"/></xmi:XMI>""",
    "medcat.json": json.dumps({"projects": [{"documents": [MEDCAT]}]}),
    "docred.json": json.dumps(
        {
            "sents": [["Zoë", "fell", "."], ["Zoë", "took", "brannol"]],
            "vertexSet": [
                [{"sent_id": at, "pos": [0, 1], "type": "PER"} for at in (0, 1)],
                [{"sent_id": 1, "pos": [2, 3], "type": "DRUG"}],
            ],
            "labels": [{"h": 0, "t": 1, "r": "takes"}],
        }
    ),
}


def links_of(record):
    ends = [[record.spans[at] for at in link.args] for link in record.relations]
    return [(a.text, a.label, link.label, b.text, b.label) for link, (a, b) in zip(record.relations, ends, strict=True)]


@pytest.mark.parametrize("name", CORPORA)
def test_each_format_gives_the_same_link(write, name):
    [record] = read(write(name, CORPORA[name]), "joint")
    assert links_of(record) == LINKED and {span.label for span in record.spans} == {"PER", "DRUG"}


def test_a_relation_between_entities_goes_to_their_nearest_mentions_and_the_rest_is_counted(write, caplog):
    [record] = read(write("a.json", CORPORA["docred.json"]), "re")
    assert record.sentence_starts == [0, 3] and record.spans[record.relations[0].args[0]].token_start == 3
    [record] = read(write("a.txt", CORPORA["pubtator.txt"] + "7\ttakes\tA\tZ\n"), "re")
    assert links_of(record) == LINKED
    assert (
        "nearest two of their mentions, 1 time(s)" in caplog.text and "without mentions was left out, 1" in caplog.text
    )


def test_bionlp_is_read_from_any_of_its_files(write):
    files = {
        "txt": "Osk4 binds.",
        "a1": "T1\tProtein 0 4\tOsk4\n",
        "a2": "T2\tBinding 5 10\tbinds\nE1\tBinding:T2 Theme:T1\n",
    }
    for path in [write(f"d/d1.{suffix}", content) for suffix, content in files.items()]:
        for given in (path, path.parent):
            assert [links_of(each) for each in read(given, "events")] == [
                [("binds", "Binding", "Theme", "Osk4", "Protein")]
            ]


def test_what_nobody_annotated_is_unlabelled(write):
    done = {"fields": {"body": TEXT}, "responses": {"spans": [{"value": []}], "mood": [{"value": "good"}]}}
    waiting = {
        "fields": {"body": TEXT},
        "responses": {},
        "suggestions": {"spans": {"value": [{"start": 0, "end": 3, "label": "X"}]}},
    }
    point = {"label": ["PER"], "points": [{"start": 0, "end": 2, "text": "Zoë"}]}
    for rows in ([done, waiting], [{"content": TEXT, "annotation": each} for each in ([point], None)]):
        first, second = read(write("a.json", json.dumps(rows)), "ner")
        assert first.labelled and not (second.labelled or second.spans)


def test_one_object_may_hold_more_than_a_record(write, monkeypatch):
    instance = {"tokens": ["Zoë", "took", "it"], "h": ["", "", [[0]]], "t": ["", "", [[2]]]}
    monkeypatch.setattr(limits, "MAX_RECORD", 500)
    assert len(read(write("fewrel.json", json.dumps({"takes": [instance] * 20})), "re")) == 20


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("ddi.xml", "</document>", "", r"line 3: not valid XML"),
        ("ddi.xml", "11-17", "2-4", "a span says 'brannol'"),
        ("pubtator.txt", "7\t7\t10\tZoë\tPER\tA", "7\t7 10 Zoë", "line 3: expected a mention"),
        ("inception.xmi", "webanno/custom", "org/ctakes", "has the types Drug, Relation, Span"),
    ],
)
def test_a_fault_is_named(write, name, old, new, message):
    with pytest.raises(CfieError, match=message):
        read(write(name, CORPORA[name].replace(old, new)), "joint")
