"""Rows of words in unusual shapes are read rightly, and prose that resembles them stays prose."""

import pytest

from cfie_jax import CfieError, read
from cfie_jax.corpus.readers import read_all
from cfie_jax.corpus.readers.source import ReadOptions
from tests.builders import spans_of
from tests.corpus.readers.test_layouts import TAGS, TEXTS, WORDS, by_sentence, rows

SPANS = [[("Ada Lind", "PER"), ("Sorn", "LOC")], [("Bo", "PER")]]
HIPE = "TOKEN\tNE-COARSE-LIT\tNE-NESTED\tMISC\n"
STORY = "Rhea Colm took the ferry to Sorn, where she had grown up.\n\n" * 3


def predicted_on(path):
    return read_all(path, ReadOptions(predicting=True))


def wrapped(items):
    """A list as NumPy prints a long one."""
    return str(items).replace("', '", "'\n '")


LAYOUTS = {
    "comments.tsv": "word\ttag\n" + rows("{w}\t{t}", above="# sent_id = 1\n# checked twice\n"),
    "comments.csv": "word,tag\n" + rows("{w},{t}", above="# text = So, then\n"),
    "comment-inside.tsv": HIPE + rows("{w}\t{t}\tO\t_").replace("left", "# page = 2\nleft"),
    "flagged-ends.tsv": HIPE + rows("{w}\t{t}\t_\t_", gap="").replace(".\tO\t_\t_", ".\tO\t_\tEndOfSentence"),
    "names-in-a-comment.tsv": "## columns : CHAR\tNE_TAG\n" + rows("{w}\t{t}", above="## s1\t<Ada:PER> left\n"),
    "links.tsv": rows("{n}\t{w}\t{t}").replace("B-LOC", "B-LOC\tQ7\tA small town"),
    "links.csv": rows("{w},{t}").replace("B-PER", "B-PER,Q7"),
    "tag-first.txt": rows("{t}\t{w}\tNN\tB-NP"),
    "tag-first-offsets.txt": rows("{t}\t{n}\t1{n}\t{w}\tNN\tI-NP"),
    "languages.txt": rows("en:{w}\t{t}"),
    "counted.csv": "token_id,word,tag\n" + rows("{n},{w},{t}", gap=""),
    "reviews.csv": "review,token,label\n" + rows("r{s},{w},{t}", gap=""),
    "pos-first.csv": "pos,word,tag\n" + rows("NN,{w},{t}"),
    "spaced.txt": "word, tag, note\n" + rows("{w}, {t}, x"),
    "titled.txt": "Batch two\nword;tag\n" + rows("{w};{t}"),
    "small-o.txt": by_sentence(lambda w, t: " ".join(f"{a}/{b[2:] or 'o'}" for a, b in zip(w, t, strict=True))),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_rows_give_their_words_and_spans(write, name):
    records = read(write(name, LAYOUTS[name]), "ner")
    assert [record.text for record in records] == TEXTS and spans_of(records) == SPANS


@pytest.mark.parametrize(("name", "told"), [("languages.txt", "such as en:"), ("links.tsv", "cells after the tag")])
def test_what_is_left_out_is_told(write, caplog, name, told):
    read(write(name, LAYOUTS[name]), "ner")
    assert told in caplog.text


@pytest.mark.parametrize("mark", ["-DOCSTART-\tO\n\n", "-DOCSTART-\n", "# newdoc\n"])
def test_documents_are_marked_below_a_header_too(write, mark):
    records = read(write("a.tsv", "word\ttag\n" + rows("{w}\t{t}", above=mark)), "ner")
    assert [record.text for record in records] == TEXTS and len({record.doc_id for record in records}) == 2


@pytest.mark.parametrize("mark", ["# hipe:document_id = x\n", "# newdoc id = x\n"])
def test_a_comment_may_name_the_document(write, mark):
    records = read(write("a.tsv", "word\ttag\n" + rows("{w}\t{t}", above=mark)), "ner")
    assert [record.doc_id for record in records] == ["x", "x"]


def test_a_header_is_no_word_when_the_format_is_named(write):
    assert spans_of(read(write("a.tsv", HIPE + rows("{w}\t{t}\t_\t_")), "ner", format="conll")) == SPANS


def test_a_hash_with_a_tag_is_a_word(write):
    [record] = read(write("a.tsv", HIPE + "#\tO\t_\t_\n#Sorn\tB-LOC\t_\t_\n"), "ner")
    assert record.text == "# #Sorn"


def test_a_word_counter_called_id_survives_a_sentence_of_one_word(write):
    records = read(write("a.csv", "id,word,tag\n1,Hello,O\n" + rows("{n},{w},{t}", gap="")), "ner")
    assert [record.text for record in records] == ["Hello", *TEXTS]


@pytest.mark.parametrize("spell", [wrapped, " ".join])
def test_the_cells_of_a_sentence_may_run_over_lines(write, spell):
    words = [*WORDS[0], ","]
    content = f'text,tokens,tags\n"Ada Lind\nleft Sorn.,","{spell(words)}","{spell([*TAGS[0], "O"])}"\n'
    assert spans_of(read(write("a.csv", content), "ner")) == SPANS[:1]


@pytest.mark.parametrize(
    "content",
    [
        "Rhea weighed each\nword, sentence, and comma before she wrote to\nBo in Sorn, who never replied.\n",
        "Text, label, and date were wrong.\nBo, of Sorn, saw it.\n",
        "Subject, text, label\nRhea wrote to Bo.\nHe left.\n",
        STORY + "Type\tText\nnote\tGone to Sorn\n" + STORY,
        "Chegou tarde. O Bo saiu.\n",
        "Chegou tarde. O Bo saiu.\nA Rhea ficou em casa.\n",
        "Rhea is group O\n",
        "Sorn won 3 - 0\nHull lost 1 - 0\n",
        "Route 66\n",
        "Part 1\nRhea left for Sorn.\nPart 2\nBo stayed at home.\nPart 3\n",
        "Bo likes Sorn.\t1\nRhea left.\t0\n",
        "[PHOTO: Rhea in Sorn]\nShe left.\n[VIDEO: The ferry]\n[MAP: The coast]\n",
        STORY + "Read [the notice](notice) [EDIT: now gone].\n",
        "The B-BBEE code is new.\nB-BBEE scores rose.\nBo checks B-BBEE and the O-O bond.\n",
    ],
)
def test_predict_keeps_all_of_prose(write, content):
    assert [record.text for record in predicted_on(write("a.txt", content))] == [content]


def test_predict_still_knows_a_table_without_its_suffix(write):
    assert [record.text for record in predicted_on(write("a", 'id,text\n1,"One\ntwo\nthree\nfour"\n'))] == [
        "One\ntwo\nthree\nfour"
    ]


@pytest.mark.parametrize(
    "content",
    [
        "<person>Ada</person> met <person>Bo</person> in <place>Sorn</place>.\n",
        "call [person : ada] and [person : bo] at [time : noon]\n",
        "{{person:Ada}} met {{person:Bo}} in {{place:Sorn}}\n",
        "Ada/nr left/v Sorn/ns\nBo/nr saw/v it/r\nit/r was/v wet/a\n",
        "The <e1>cat</e1> ate <e2>fish</e2>\n",
    ],
)
def test_marks_in_a_text_are_refused_even_by_predict(write, content):
    for reader in (predicted_on, lambda path: read(path, "ner")):
        with pytest.raises(CfieError, match=r"line 1: .* looks like an annotation"):
            reader(write("a.txt", content))


@pytest.mark.parametrize(
    ("name", "content", "seen"),
    [
        ("a.iob", "BOS to Sorn EOS\tO O B-city flight\n", "line 1: 'O O B-city flight' is several tags"),
        ("a.csv", 'text,mine\nAda left,"[{""start"": 0, ""end"": 3, ""labels"": [""PER""]}]"\n', "label for a list"),
        ("a.csv", "text,mention,type\nAda left Sorn,Ada,PER\nAda left Sorn,Sorn,LOC\n", "the column 'mention'"),
        ("a.tsv", "word\ttag\nAda\tB-PER\n#Sorn\nleft\tO\n", "line 3: 1 cells"),
        ("a.tsv", HIPE + "So\nAda\tB-PER\t_\t_\n" + "left\tO\t_\t_\n" * 2, "line 2: the tag is empty"),
    ],
)
def test_rows_that_cannot_be_read_are_refused_with_what_was_seen(write, name, content, seen):
    with pytest.raises(CfieError, match=seen):
        read(write(name, content), "ner")


def test_a_table_of_texts_with_titles_and_classes_is_raw_text(write):
    [record] = read(write("a.csv", "title,text,label\nAda left,Ada left Sorn today.,news\n"), "ner")
    assert not record.labelled
