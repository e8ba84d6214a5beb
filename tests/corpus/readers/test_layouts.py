"""The same two sentences in each layout and dialect that people write."""

import io
import json
import zipfile

import pyarrow
import pytest
from pyarrow import parquet

from cfie_jax import CfieError, read
from cfie_jax.corpus.readers import ReadOptions, read_all
from cfie_jax.main import main
from tests.builders import spans_of
from tests.corpus.readers.test_tool_exports import lines, triples_of

WORDS = [["Ada", "Lind", "left", "Sorn", "."], ["Then", "Bo", "saw", "it", "."]]
TAGS = [["B-PER", "I-PER", "O", "B-LOC", "O"], ["O", "B-PER", "O", "O", "O"]]
SPANS = [[("Ada Lind", "PER"), ("Sorn", "LOC")], [("Bo", "PER")]]
TEXTS = [" ".join(words) for words in WORDS]
BY_CHARACTER = [[[0, 8, "PER"], [14, 18, "LOC"]], [[5, 7, "PER"]]]
BY_TOKEN = [[[0, 2, "PER"], [3, 4, "LOC"]], [[1, 2, "PER"]]]
NAMES = ["O", "B-PER", "I-PER", "B-LOC"]


def rows(row, spell=str, above="", gap="\n"):
    """A row for each word, with fields w (word), t (tag), n (the word's number) and s (the sentence's)."""
    return gap.join(
        above
        + "".join(row.format(w=w, t=spell(t), n=n, s=s) + "\n" for n, (w, t) in enumerate(zip(*pair, strict=True), 1))
        for s, pair in enumerate(zip(WORDS, TAGS, strict=True), 1)
    )


def by_sentence(row):
    return "".join(row(words, tags) + "\n" for words, tags in zip(WORDS, TAGS, strict=True))


def objects(make):
    return [make(*parts) for parts in zip(TEXTS, WORDS, TAGS, BY_CHARACTER, BY_TOKEN, strict=True)]


def keyed(spans, *keys, less=0):
    return [dict(zip(keys, (start, end - less, label), strict=True)) for start, end, label in spans]


def plain(tag):
    return tag[2:] or "O"


def as_parquet(columns, features=None):
    table, stream = pyarrow.table(columns), io.BytesIO()
    metadata = {"huggingface": json.dumps({"info": {"features": features}})} if features else None
    parquet.write_table(table.replace_schema_metadata(metadata), stream)
    return stream.getvalue()


NUMBERS = [[NAMES.index(tag) for tag in tags] for tags in TAGS]
CLASSES = {"names": NAMES, "_type": "ClassLabel"}
WEBANNO = """#FORMAT=WebAnno TSV 3.3
#T_SP=de.tudarmstadt.ukp.dkpro.core.api.lexmorph.type.pos.POS|PosValue|coarseValue
#T_SP=webanno.custom.Entity|kind
#T_RL=webanno.custom.Link|label|BT_webanno.custom.Entity


#Text=Ada Lind left Sorn .
1-1\t0-3\tAda\tNNP\t*\tPER[1]\t_\t_\t
1-2\t4-8\tLind\tNNP\t*\tPER[1]\t_\t_\t
1-3\t9-13\tleft\tVBD\t*\t_\t_\t_\t
1-4\t14-18\tSorn\tNNP\t*\tLOC\tcomes\\_from\t1-1[1_0]\t
1-5\t19-20\t.\t.\t*\t_\t_\t_\t

#Text=Then Bo saw it .
2-1\t21-25\tThen\t_\t_\t_\t_\t_\t
2-2\t26-28\tBo\t_\t_\tPER\t_\t_\t
2-3\t29-32\tsaw\t_\t_\t_\t_\t_\t
2-4\t33-35\tit\t_\t_\t_\t_\t_\t
2-5\t36-37\t.\t_\t_\t_\t_\t_\t
"""
SPELLINGS = {
    "underscore": lambda tag: tag.replace("-", "_"),
    "lower-underscore": lambda tag: tag[0].lower() + tag[1:].replace("-", "_"),
    "suffix": lambda tag: "-".join(tag.split("-")[::-1]),
    "suffix-underscore": lambda tag: "_".join(tag.split("-")[::-1]),
    "suffix-dash-outside": lambda tag: "_".join(tag.split("-")[::-1]) if tag != "O" else "-",
    "zero": lambda tag: tag.replace("O", "0") if tag == "O" else tag,
    "plain": plain,
    "plain-zero": lambda tag: tag[2:] or "0",
    "middle": lambda tag: tag.replace("I-", "M-"),
}
CONTAINERS = {
    "a.txt": lambda spell: rows("{w} {t}", spell),
    "b.tsv": lambda spell: rows("{n}\t{w}\t{t}\t_", spell),
    "c.csv": lambda spell: "sentence_id,word,tag\n" + rows("{s},{w},{t}", spell, gap=""),
    "d.csv": lambda spell: "text,labels\n" + by_sentence(lambda w, t: f'{" ".join(w)},"{",".join(map(spell, t))}"'),
    "e.jsonl": lambda spell: by_sentence(lambda w, t: json.dumps({"tokens": w, "tags": [*map(spell, t)]})),
}
LAYOUTS = {
    "first.txt": rows("{t} {w}"),
    "first-plain.tsv": rows("{t}\t{w}", plain),
    "first-pos.txt": rows("{t} {w} NN"),
    "middle.txt": rows("{w} NN {t} 12 x"),
    "chunks-last.txt": rows("{w} {t} B-NP"),
    "chunks-plain.txt": rows("{w} NN I-NP {t}", plain),
    "two-numbers.tsv": rows("{s}\t{n}\t{w}\t{t}", gap=""),
    "named-sentences.tsv": rows("s{s}\t{w}\t{t}", gap=""),
    "empty-inner.tsv": rows("{n}\t{w}\t{t}\tO", above="#\thttp://example.org\t[2009-10-17]\n"),
    "comments.conll": rows("{w} {t}", above="# newdoc\n#id=7 x\n# text = a b c\n"),
    "comments-plain.conll": rows("{w}\t{t}", plain, above="# sent_id = 1\n"),
    "aligned.txt": rows("{w:12}{t}"),
    "space-and-tab.txt": rows("{w} \t{t} "),
    "spaces-then-tabs.txt": rows("{w} {t}").replace(" ", "\t", 3),
    "double-tabs.txt": rows("{w}\t{t}").replace("\t", "\t\t", 2),
    "empty-word.txt": rows("{w} {t}").replace("left O\n", "left O\n O\n"),
    "narrow.conllu": rows("{n}\t{w}\t{t}\t-\t-", above="# sent_id = a\n").replace(
        "3\tleft", "3-4\tx\t_\t_\t_\n3\tleft"
    ),
    "tags-in-misc.conllu": rows("{n}\t{w}\t_\tX\t_\t_\t0\tdep\t_\t{t}"),
    "pipes.iob": by_sentence(lambda w, t: " ".join(map("|".join, zip(w, t, strict=True)))),
    "slashes.txt": by_sentence(lambda w, t: " ".join(f"{a}/{plain(b)}" for a, b in zip(w, t, strict=True))),
    "pipe-rows.txt": rows("{w}|{t}"),
    "headless.csv": rows("{t},{w}"),
    "headless-plain.csv": rows("{w};{t}", plain),
    "headless-sentences.txt": by_sentence(lambda w, t: f"{' '.join(w)}\t{' '.join(t)}"),
    "unnamed-tags.tsv": "TOKEN\tNE-COARSE\tMISC\n" + rows("{w}\t{t}\t_"),
    "pos-called-tag.csv": "word,tag,entity\n" + rows("{w},NN,{t}"),
    "sentence-numbers.csv": "sentence,word,tag\n" + rows("{s},{w},{t}").replace("1,Lind", ",,\n1,Lind"),
    "with-offsets.csv": "text,start,end,label\n" + rows("{w},{n},{n},{t}"),
    "lists.csv": "Sentence,POS,Tag\n" + by_sentence(lambda w, t: f'{" ".join(w)},"{["NN"] * 5}","{t}"'),
    "bare-lists.csv": "sentence,tags\n" + by_sentence(lambda w, t: f'{" ".join(w)},"[{", ".join(t)}]"'),
    "entities.csv": "text,annotations\n" + "".join(objects(lambda x, w, t, c, k: f'{x},"{ {"entities": c} }"\n')),
    "webanno.tsv": WEBANNO,
    "sequence.parquet": as_parquet({"tokens": WORDS, "ner_tags": NUMBERS}, {"ner_tags": {"feature": CLASSES}}),
    "list.parquet": as_parquet({"words": WORDS, "pos_tags": NUMBERS, "ner": NUMBERS}, {"ner": [CLASSES]}),
    "header.txt": "Word NE\n" + rows("{w} {t}"),
    "quoted.tsv": rows('"{w}"\t"{t}"'),
    "commas-zero.txt": rows("{w},{t}", SPELLINGS["plain-zero"]),
    "title.tsv": "Batch two\t\n\n" + rows("{w}\t{t}", plain),
    "title.csv": "Batch two,\n,\n" + rows("{w},{t}"),
    "excel.csv": "sep=;\n" + rows("{w};{t}"),
    "spaced.csv": "start, end, label, text\n"
    + "".join(f'{a}.0, {b}.0, {n}, "{x}"\n' for x, spans in zip(TEXTS, BY_CHARACTER, strict=True) for a, b, n in spans),
    "spans.parquet": as_parquet({"text": TEXTS, "ents": [keyed(c, "start", "end", "label") for c in BY_CHARACTER]}),
}
OBJECTS = {
    "pairs": lambda x, w, t, c, k: [x, {"entities": c}],
    "bare-pairs": lambda x, w, t, c, k: [x, c],
    "ents": lambda x, w, t, c, k: {"text": x, "ents": keyed(c, "start", "end", "label")},
    "span-groups": lambda x, w, t, c, k: {"text": x, "spans": {"sc": keyed(c, "start", "end", "label")}},
    "annotations": lambda x, w, t, c, k: {"text": x, "annotations": keyed(c, "start_offset", "end_offset", "label")},
    "mentions": lambda x, w, t, c, k: {"content": x, "mentions": keyed(c, "begin", "end", "type")},
    "typed-spans": lambda x, w, t, c, k: {"text": x, "spans": keyed(c, "start", "end", "type")},
    "rasa": lambda x, w, t, c, k: {"text": x, "entities": keyed(c, "start", "end", "entity")},
    "label-first": lambda x, w, t, c, k: {"sentence": x, "entities": [[n, a, b] for a, b, n in c]},
    "tokens-and-characters": lambda x, w, t, c, k: {"text": x, "tokens": w, "entities": c},
    "token-spans": lambda x, w, t, c, k: {"tokens": w, "spans": keyed(k, "start", "end", "label")},
    "token-spans-and-text": lambda x, w, t, c, k: {"text": x, "tokens": w, "spans": keyed(k, "start", "end", "label")},
    "inclusive": lambda x, w, t, c, k: {"words": w, "entities": keyed(k, "start", "end", "type", less=1)},
    "tokens-ner": lambda x, w, t, c, k: {"tokens": w, "ner": [[a, b - 1, n] for a, b, n in k]},
    "oneie": lambda x, w, t, c, k: {"tokens": w, "entity_mentions": keyed(k, "start", "end", "entity_type")},
    "token-objects": lambda x, w, t, c, k: {"tokens": [{"form": a, "bio": b} for a, b in zip(w, t, strict=True)]},
    "word-tag-pairs": lambda x, w, t, c, k: [list(pair) for pair in zip(w, t, strict=True)],
    "two-lists": lambda x, w, t, c, k: [w, t],
    "sentence-ner": lambda x, w, t, c, k: {"sentence": w, "ner": t},
    "other-name": lambda x, w, t, c, k: {"tokens": w, "chunk_tags": ["B-NP"] * 5, "slots": t},
    "strings": lambda x, w, t, c, k: {"text": x, "labels": " ".join(t)},
    "wikiann": lambda x, w, t, c, k: {"tokens": w, "ner_tags": t, "spans": ["PER: Ada"]},
    "beside-predictions": lambda x, w, t, c, k: {"tokens": w, "ner_tags": t, "predicted": ["B-X", *"OOOO"]},
}
LAYOUTS |= {f"{name}.json": json.dumps(objects(make)) for name, make in OBJECTS.items()}
LAYOUTS |= {
    "pairs.jsonl": lines(*objects(OBJECTS["pairs"])),
    "stanza.jsonl": by_sentence(lambda w, t: json.dumps([{"text": a, "ner": b} for a, b in zip(w, t, strict=True)])),
    "wrapped.json": json.dumps({"version": 1, "data": objects(OBJECTS["ents"])}, indent=1),
    "with-null.json": json.dumps({"classes": ["PER"], "annotations": [None, *objects(OBJECTS["pairs"])]}),
    "literals.txt": "\n".join(map(repr, objects(OBJECTS["ents"]))),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("name", CONTAINERS)
def test_every_dialect_in_every_container(write, name, spelling):
    assert spans_of(read(write(name, CONTAINERS[name](SPELLINGS[spelling])), "ner")) == SPANS


@pytest.mark.parametrize("name", LAYOUTS)
def test_every_layout_gives_the_same_words_and_spans(write, name):
    records = read(write(name, LAYOUTS[name]), "ner")
    assert (spans_of(records), [record.text for record in records]) == (SPANS, TEXTS)
    assert all(record.labelled for record in records)


OUTER, INNER = ["B-ORG", "I-ORG", "I-ORG", "O"], ["O", "B-LOC", "I-LOC", "O"]
NESTED = list(zip(["Bank", "New", "Sorn", "shut"], OUTER, INNER, strict=True))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.conll", "".join(f"{word} NN B-NP {outer} {inner}\n" for word, outer, inner in NESTED)),
        ("a.conll", "".join(f"{word}\t{inner}|{outer}\n" for word, outer, inner in NESTED)),
        ("a.csv", "word,tag,inner_tag\n" + "".join(",".join(row) + "\n" for row in NESTED)),
        ("a.jsonl", lines({"tokens": [row[0] for row in NESTED], "ner_tags": OUTER, "nested_ner_tags": INNER})),
    ],
)
def test_every_layer_of_entities_is_read(write, name, content):
    assert spans_of(read(write(name, content), "ner")) == [[("Bank New Sorn", "ORG"), ("New Sorn", "LOC")]]


@pytest.mark.parametrize(
    ("content", "spans"),
    [
        (
            "a E-MAIL\nb NAME\nc O\nd VITAMIN-B\ne NAME\n",
            [("a", "E-MAIL"), ("b", "NAME"), ("d", "VITAMIN-B"), ("e", "NAME")],
        ),
        ("a B-Job Title\nb I-Job Title\nc I-Job Title\nd O\n", [("a b c", "Job Title")]),
        ("O O\nI O\n# B-X\n1 I-X\n", [("# 1", "X")]),
        ('""""\tB-X\nis\tO\n', [('"', "X")]),
        ("New York\tB-LOC\nis\tO\n", [("New York", "LOC")]),
    ],
)
def test_a_label_is_cut_only_after_a_real_prefix(write, content, spans):
    assert spans_of(read(write("a.txt", content), "ner")) == [spans]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.tsv", "text\tlabel\n北京大\tB-LOC I-LOC O\n"),
        ("a.json", lines({"text": "北京大", "labels": ["B-LOC", "I-LOC", "O"]})),
    ],
)
def test_a_text_without_spaces_has_a_tag_for_each_character(write, name, content):
    assert spans_of(read(write(name, content), "ner")) == [[("北 京", "LOC")]]


def test_one_file_settles_the_dialect_of_another_in_its_folder(write, tmp_path, caplog):
    write("train/a.txt", "It 0\nrained 0\n")
    write("train/news/b.txt", "Ada PER\nleft 0\n\nBo PER\n")
    for name in ("README.md", ".hidden.txt", "empty.txt", "notes.json"):
        write(f"train/{name}", "" if "empty" in name else '{"by": "me"}')
    records = read(tmp_path / "train", "ner")
    assert [(record.id, record.doc_id) for record in records] == [
        ("a:1", "a"),
        ("news/b:1", "news/b"),
        ("news/b:2", "news/b"),
    ]
    assert spans_of(records) == [[], [("Ada", "PER")], [("Bo", "PER")]] and "notes.json" in caplog.text


def test_each_table_of_a_folder_is_read_by_its_own_header(write, tmp_path):
    write("train/a.csv", "word,tag\nAda,B-PER\nleft,O\n")
    write("train/b.csv", "text,start,end,label\nBo left,0,2,PER\n")
    assert spans_of(read(tmp_path / "train", "ner")) == [[("Ada", "PER")], [("Bo", "PER")]]


def test_check_and_training_take_folders_of_documents_as_splits(write, tmp_path, capsys):
    for number in range(24):
        write(
            f"{'test' if number < 4 else 'train'}/{number}.json",
            lines({"text": f"Ada {number}", "label": [[0, 3, "PER"]]}),
        )
    assert main(["check", "--task", "ner", "--input", str(tmp_path)]) == 0
    assert "18 records are left" in capsys.readouterr().err


def test_a_zip_with_an_empty_member(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("unknown.jsonl", "")
        archive.writestr("ann.jsonl", lines(*objects(lambda x, w, t, c, k: {"text": x, "label": c})))
    assert spans_of(read(tmp_path / "a.zip", "ner")) == SPANS


def test_relations_of_webanno_oneie_and_brat_groups(write):
    assert triples_of(read(write("a.tsv", WEBANNO), "re")) == [("Ada Lind", "comes_from", "Sorn")]
    entities = [span | {"id": f"E{at}"} for at, span in enumerate(keyed(BY_TOKEN[0], "start", "end", "entity_type"))]
    oneie = {
        "tokens": WORDS[0],
        "entity_mentions": entities,
        "relation_mentions": [{"relation_type": "near", "arguments": [{"entity_id": "E1"}, {"entity_id": "E0"}]}],
        "event_mentions": [{"event_type": "Go", "trigger": {"start": 2, "end": 3}}],
    }
    assert triples_of(read(write("a.json", lines(oneie)), "re")) == [("Sorn", "near", "Ada Lind")]
    assert spans_of(read(write("a.json", lines(oneie)), "ed")) == [[("left", "Go")]]
    write("b.txt", "Ada or Lind")
    path = write("b.ann", "*\tAlias T1 T2\nT1\tPER 0 3\tAda\nT2\tPER 7 11\tLind\n")
    assert triples_of(read(path, "re")) == [("Ada", "Alias", "Lind"), ("Lind", "Alias", "Ada")]


@pytest.mark.parametrize(
    ("path", "task", "records", "spans"),
    [("geneva/val.json", "ed", 783, 1442), ("genia/test.jsonlines", "ner", 1732, 5119)],
)
def test_oneie_corpora_have_their_known_counts(shared, path, task, records, spans):
    found = read(shared / "data" / path, task)
    assert (len(found), sum(len(record.spans) for record in found)) == (records, spans)


def test_the_numbers_of_span_labels_take_names(write):
    path = write("a.jsonl", lines({"text": "Ada", "annotations": [{"label": 4, "start_offset": 0, "end_offset": 3}]}))
    with pytest.raises(CfieError, match=r"no name was given for 4.*--labels"):
        read(path, "ner")
    for labels in ("4=PER", "a,b,c,d,PER"):
        assert spans_of(read(path, "ner", labels=labels)) == [[("Ada", "PER")]]


@pytest.mark.parametrize(
    "other",
    [
        {"mentions": [{"name": "Bo"}]},
        {"entities": {"hashtags": []}},
        {"tokens": [{"text": "Ada", "start": 0, "end": 3}]},
    ],
)
def test_prediction_reads_the_text_whatever_stands_beside_it(write, other):
    [record] = read_all(write("a.jsonl", lines({"text": "Ada"} | other)), ReadOptions(predicting=True))
    assert (record.text, record.labelled) == ("Ada", False)


def test_a_key_without_a_name_is_not_taken_for_the_text(write):
    [record] = read(write("a.jsonl", '{"tokens": ["Ada"], "": 0}'), "ner")
    assert record.text == "Ada"


def test_our_records_keep_their_tokens_and_tags_without_a_text(write):
    item = {"tokens": WORDS[0], "pos": ["X"] * 5, "spans": keyed(BY_CHARACTER[0], "start", "end", "label")}
    [record] = read(write("a.jsonl", lines(item)), "ner")
    assert (record.pos, [span.token_range for span in record.spans]) == (["X"] * 5, [(0, 2), (3, 4)])


def test_for_prediction_a_text_file_is_one_text_unless_lines_are_asked_for(write):
    path = write("news.txt", "Ada Lind\r\nleft Sorn.\r\n\r\nBo saw it.\r\n")
    [record] = read_all(path, ReadOptions(predicting=True))
    assert record.text == path.read_bytes().decode()
    assert len(read_all(path, ReadOptions(format="lines", predicting=True))) == 3
