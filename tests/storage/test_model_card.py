"""The README.md of an export."""

import dataclasses
import json

import pytest
from huggingface_hub import ModelCard
from markdown_it import MarkdownIt

from cfie_jax.batching.rows import rows_of
from cfie_jax.storage.exporting import export
from cfie_jax.storage.model_card import model_card
from cfie_jax.storage.model_sources import without_paths
from cfie_jax.support.messages import collect_warnings
from tests.builders import random_records, relation_records
from tests.storage.exports import TREE_FREE, saved, untrained

pytestmark = pytest.mark.xdist_group("exports")


def card_of(model, metrics=None):
    return model_card(without_paths(model.config), model.vocabulary, "plain", {"lang": "en"}, True, metrics).decode()


def test_the_card_has_the_runs_scores_with_their_labels_and_mentions(tiny_pipeline, tmp_path):
    model = untrained(tiny_pipeline, score__few=23, score__many=99, **TREE_FREE)
    scorer = model.task.scorer(random_records([8] * 20, seed=1))
    report = scorer.report(scorer.gold[scorer.gold[:, 2] == scorer.labels.index("PER")])
    run = saved(model, tmp_path / "run")
    (run / "metrics.json").write_text(json.dumps(model.metrics_header("plain") | {"test": {"plain": report}}))
    export(run, tmp_path / "export")
    text = (tmp_path / "export/README.md").read_text()
    assert "`PER` 24, `LOC` 23, `ORG` 3" in text  # The scored records have 24 PER, 15 LOC and no ORG.
    assert "| Few | up to 23 | 1 | 15 | 0.0 | 0.0 | 0.0 |" in text
    assert "| Many | 99 or more | 0 | 0 | - | - | - |" in text and "| All | any | 2 | 39 | 50.0 |" in text
    assert "`tiny`: `tokenizer`," in text and "`CC0`" in text and str(tiny_pipeline.parent) not in text
    assert (ModelCard(text).data.language, ModelCard(text).data.pipeline_tag) == ("en", "token-classification")

    (run / "metrics.json").write_text('{"format": 1}')
    with collect_warnings() as warnings:
        export(run, tmp_path / "unscored")
    assert "card has no scores" in warnings[0] and "| Few" not in (tmp_path / "unscored/README.md").read_text()


@pytest.mark.parametrize(
    ("task", "spans", "links"), [("joint", "Entities", "Relations"), ("events", "Triggers", "Roles")]
)
def test_spans_and_links_are_scored_apart(tiny_pipeline, task, spans, links):
    model, records = untrained(tiny_pipeline, task=task, **TREE_FREE), relation_records([8] * 6)
    scorer, rows = model.task.scorer(records), rows_of(records, model.vocabulary)
    report = scorer.report(scorer.rows(rows)) | {
        name: part.report(part.rows(rows)) for name, part in scorer.parts.items()
    }
    text = card_of(model, model.metrics_header("plain") | {"dev": {"plain": report}})
    assert text.count("| Few |") == 3 and f"**{spans}.**" in text and "on the dev split" in text
    assert "`holds`" in text.partition(f"{links}, with their mentions in training")[2]


def test_labels_stay_text(tiny_pipeline):
    labels = ["<img src=x onerror=alert(1)>", "`` [a](b) | *c* `", "x\n\n# y"]
    model = untrained(tiny_pipeline, **TREE_FREE)
    text = card_of(dataclasses.replace(model, vocabulary=dataclasses.replace(model.vocabulary, labels=labels)))
    [line] = [each for each in MarkdownIt().parse(text) if each.content.startswith("Spans, with")]
    assert {each.type for each in line.children} == {"text", "code_inline"}
    assert {each.content for each in line.children if each.type == "code_inline"} == {*labels[:2], r"x\n\n# y"}
