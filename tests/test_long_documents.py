"""Nothing is quadratic in a document's length. The work is counted in lines of Python, and not timed."""

import json
import sys

import pytest

import cfie_jax
from cfie_jax.corpus.records import token_offsets
from cfie_jax.main import main
from cfie_jax.syntax.annotate import annotate
from cfie_jax.tasks import learn_vocabulary, task_of
from tests.builders import relation_config


def document(sentences):
    tokens = [word for at in range(sentences) for word in ("Ada", "met", "Acme", "in", f"w{at}", ".")]
    offsets = token_offsets(text := " ".join(tokens), tokens)
    firsts = range(0, len(tokens), 6)
    spans = [
        dict(zip(("start", "end"), offsets[at + to], strict=True), label="AB"[to // 2])
        for at in firsts
        for to in (0, 2)
    ]
    relations = [{"args": [2 * at, 2 * at + 1], "label": "xy"[at % 2]} for at in range(sentences)]
    return json.dumps({"text": text, "spans": spans, "relations": relations})


def lines_run(work):
    count = 0

    def trace(frame, event, _):
        nonlocal count
        count += 1
        return trace if "cfie_jax" in frame.f_code.co_filename else None

    sys.settrace(trace)
    try:
        work()
    finally:
        sys.settrace(None)
    return count


@pytest.mark.parametrize("task", ["ner", "re", "joint"])
def test_check(task, write):
    def check(sentences):
        assert main(["check", "--task", task, "--input", str(write("one.jsonl", document(sentences)))]) == 0

    check(40)  # It imports what the others need.
    assert lines_run(lambda: check(400)) < 4.2 * lines_run(lambda: check(100))


@pytest.mark.parametrize("arguments", ["plain", "typed"])
def test_encoding_all_pairs(arguments, write):
    config = relation_config(data__spacy_model="blank:en", data__pairs="all", model__arguments=arguments)
    short, long = (
        annotate(cfie_jax.read(write("one.jsonl", document(sentences)), "re"), config, "one", frozenset())
        for sentences in (100, 400)
    )
    task = task_of(config, learn_vocabulary(short, config))
    assert len(task.encode(long).lengths) == 800
    assert lines_run(lambda: task.encode(long)) < 4.2 * lines_run(lambda: task.encode(short))
