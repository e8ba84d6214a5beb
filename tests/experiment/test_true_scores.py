"""A run's test score is that of `predict` on the test texts, and no test text was trained on. Odd corpora, seeded."""

import json

import numpy as np
import pytest

import cfie_jax
from cfie_jax import CfieError
from cfie_jax.corpus.splits.loading import load_splits
from cfie_jax.corpus.splits.overlap import text_key
from cfie_jax.main import main
from tests.builders import relation_config, tiny_config

pytestmark = pytest.mark.xdist_group("true_scores")
NAMES = {"Ada": "PER", "Bo": "PER", "Sorn": "LOC", "Acme": "ORG"}
WORD_LIST = {"model__encoder": "word_list", "model__edge": "none", "model__heads": ("x",), "mask__scope": "none"}


def odd_corpus(rng):
    """Raw texts with copies, one large document, spans inside words, and labels that occur once."""
    records = []
    for at in range(90):
        text, spans = f"On day {at}", []
        for name in rng.choice(list(NAMES), rng.integers(4)):
            label = f"RARE{at}" if rng.random() < 0.1 else NAMES[name]
            spans.append({"start": len(text) + 5, "end": len(text) + 5 + len(name), "label": label})
            text += f" saw {name}" + "ish" * (rng.random() < 0.08)
        records.append({"id": str(at), "text": text + ".", "spans": spans})
    records += [each | {"text": each["text"] + rng.choice(["", "\n", " "])} for each in rng.choice(records, 40)]
    if rng.random() < 0.5:
        records = [each | {"doc_id": str(rng.integers(25) * (rng.random() < 0.5))} for each in records]
    return records


def scores(gold, predicted):
    """Micro-F1 and macro-F1 over character offsets, by plain sets."""
    wanted, found = (
        {(at, span.start, span.end, span.label) for at, each in enumerate(own) for span in each.spans}
        for own in (gold, predicted)
    )

    def f1(labels):
        own, other = ({span for span in each if span[3] in labels} for each in (wanted, found))
        return 200 * len(own & other) / (len(own) + len(other))

    return f1({span[3] for span in wanted | found}), np.mean([f1({label}) for label in {span[3] for span in wanted}])


@pytest.mark.parametrize("seed", range(4))
def test_a_taggers_score_is_that_of_predict_on_texts_that_it_never_saw(english, write, tmp_path, seed):
    records = odd_corpus(np.random.default_rng(seed))
    parts = {"train": records} | [{}, {"augment": records[::2]}, {"test": records[:30]}, {"dev": records[-20:]}][seed]
    files = {f"data__{name}": str(write(name, "\n".join(map(json.dumps, own)))) for name, own in parts.items()}
    config = tiny_config(data__trees="spacy", data__spacy_model=english, data__test_share=0.25, **WORD_LIST | files)
    metrics, splits = cfie_jax.train(config, tmp_path / "run"), load_splits(config)
    seen = {text_key(each.text) for name in ("train", "dev") for each in splits[name]}
    assert seen.isdisjoint(text_key(each.text) for each in splits["test"])

    report, extractor = metrics["test"][metrics["rule"]], cfie_jax.load(tmp_path / "run")
    expected = scores(splits["test"], extractor([each.text for each in splits["test"]]))
    assert (report["micro_f1"], report["macro_f1"]) == pytest.approx(expected) and 20 < min(expected) < 100
    assert extractor.evaluate(splits["test"], metrics["rule"])["test"][metrics["rule"]] == report
    assert ("Records left out" in (tmp_path / "run/report.html").read_text()) == bool(metrics["overlap"])


def pairs_corpus(rng, lists_negatives):
    records = []
    for at in range(60):
        names = rng.choice(list(NAMES), 2 if lists_negatives is not None else 3)
        tokens = [*names.tolist(), f"w{at}"]
        spans = [{"token_start": n, "token_end": n + 1, "label": NAMES[name]} for n, name in enumerate(names)]
        label = "Other" if lists_negatives and at % 3 == 0 else "knows" if NAMES[names[0]] == "PER" else "holds"
        columns = {"heads": [0] * len(tokens), "pos": ["N"] * len(tokens), "entity_tags": ["O"] * len(tokens)}
        records.append({"tokens": tokens, "spans": spans, "relations": [{"args": [0, 1], "label": label}], **columns})
    return records + records[:20]


@pytest.mark.parametrize("lists_negatives", [None, False])
def test_a_relation_models_score_is_that_of_predict_given_what_it_says_it_was_given(write, tmp_path, lists_negatives):
    path = write("all.jsonl", "\n".join(map(json.dumps, pairs_corpus(np.random.default_rng(0), lists_negatives))))
    small = {"model__encoder": "words", "model__edge": "mlp", "model__heads": ("x",), "mask__scope": "none"}
    config = relation_config(data__train=str(path), data__test_share=0.2, train__epochs=8, **small)
    metrics, gold = cfie_jax.train(config, tmp_path / "run"), load_splits(config)["test"]
    assert metrics["pairs"] == ("all" if lists_negatives is None else "listed")
    assert (
        f"Scored on {'all' if lists_negatives is None else 'the listed'}" in (tmp_path / "run/report.html").read_text()
    )

    def given(listed):
        shown = [each.to_json() | {"relations": [{"args": [0, 1]}] * listed, "labelled": False} for each in gold]
        return cfie_jax.read(write("given.jsonl", "\n".join(map(json.dumps, shown))), "re")

    extractor = cfie_jax.load(tmp_path / "run")
    wanted, found = (
        {(at, tuple(each.args), each.label) for at, record in enumerate(own) for each in record.relations}
        for own in (gold, extractor(given(metrics["pairs"] == "listed")))
    )
    assert metrics["test"][metrics["rule"]]["micro_f1"] == pytest.approx(
        200 * len(wanted & found) / (len(wanted) + len(found))
    )
    if lists_negatives is False:
        spans = [cfie_jax.Span(2 * n, 2 * n + 1, n, n + 1, "abc"[n], "PER") for n in range(3)]
        with pytest.raises(CfieError, match="would relate them all"):
            extractor(cfie_jax.Record("1", "a b c", list("abc"), spans, heads=[0] * 3))


def test_a_tokenizer_that_misses_the_spans_stops_the_run(english, write, tmp_path, capsys):
    lines = (json.dumps({"text": f"张三在北京工作了{at}年", "label": [[0, 2, "PER"]]}) for at in range(30))
    raw, converted = str(write("zh.jsonl", "\n".join(lines))), str(tmp_path / "converted.jsonl")
    assert main(["convert", "--task", "ner", "--input", raw, "--output", converted]) == 0
    train = ["--config", "ner:word_list", "--workdir", str(tmp_path / "run"), f"--config.data.spacy_model={english}"]
    for path in (raw, converted):
        for command in ([*train, f"--config.data.train={path}"], ["check", "--task", "ner", "--input", path]):
            assert main(command) == 2 and "zh_core_web_sm" in capsys.readouterr().err
