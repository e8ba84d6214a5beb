"""An export's README.md, in the form of the Hugging Face hub's model cards. Users' names stand in it as code."""

import re
from collections.abc import Iterator, Mapping
from pathlib import PurePosixPath
from typing import Any

from cfie_jax.batching.vocabulary import Vocabulary
from cfie_jax.config.schema import Config
from cfie_jax.evaluation.attachment import FIGURES
from cfie_jax.evaluation.scores import GROUPS
from cfie_jax.reporting.notes import PART_NAMES, scope_notes
from cfie_jax.support.messages import printable
from cfie_jax.tasks import task_of
from cfie_jax.tasks.protocol import Task
from cfie_jax.version import __version__

_TASKS = {
    "ner": ("finds entities", "named-entity-recognition"),
    "ed": ("finds the triggers of events", "event-detection"),
    "re": ("classifies relations between spans", "relation-extraction"),
    "joint": ("finds entities and their relations", "relation-extraction"),
    "events": ("finds events, with their triggers and arguments", "event-extraction"),
    "parser": ("parses sentences", "dependency-parsing"),
}
"""By task: what the model does, and its tag on the hub."""
_KINDS = {"span": "Spans", "trigger": "Spans", "relation": "Relations", "argument": "Roles"}
_LICENCES = {
    r"google-bert/bert-(base|large)-(un)?cased|distilbert/distilbert-base-(un)?cased": "Apache-2.0",
    r"google/electra-\w+-discriminator|answerdotai/ModernBERT-(base|large)": "Apache-2.0",
    r"FacebookAI/(xlm-)?roberta-(base|large)|almanach/camembert-base": "MIT",
}
_USE = """## Use

Install cfie_jax. `MODEL` is this folder, or its `owner/name` on the Hugging Face hub.

```python
import cfie_jax

[record] = cfie_jax.load("MODEL")("Ada joined Acme in Lyon.")
print(record.{found})
```

```sh
cfie predict --model MODEL --input news.txt --output news.jsonl
```"""


def model_card(
    config: Config,
    vocabulary: Vocabulary,
    rule: str,
    pipeline: Mapping[str, Any],
    has_vectors: bool,
    metrics: Mapping[str, Any] | None,
) -> bytes:
    """Returns the card. `config` must be without paths, and `pipeline` is the meta.json of the bundled spaCy one."""
    does, _ = _TASKS[config.task]
    paragraphs = [
        f"---\n{_header(config, pipeline)}\n---",
        f"# A cfie_jax model that {does}",
        f"Its task is `{config.task}` and its rule is {_code(rule)}. It was exported by cfie_jax {__version__}.",
        _USE.format(
            found={"ner": "spans", "ed": "spans", "parser": "heads"}.get(config.task, "spans, record.relations")
        ),
        *(["Give a Record with spans, or a tagger as `entities`, or else spaCy finds them."] * (config.task == "re")),
        "## Scores",
        *(_scores(metrics, rule) if metrics else ["None were at hand. `cfie evaluate` scores a labelled file."]),
        *(["## Labels", *labels] if (labels := [*_labels(task_of(config, vocabulary))]) else ()),
        "## What is bundled",
        "These parts keep their own licences. The licence of the trained weights is for their author to state.",
        "\n".join(_bundled(config, pipeline, has_vectors)),
    ]
    return ("\n\n".join(paragraphs) + "\n").encode()


def _header(config: Config, pipeline: Mapping[str, Any]) -> str:
    from huggingface_hub import ModelCardData

    is_from_hub = config.model.encoder == "bert" and "/" in config.model.bert
    return ModelCardData(
        library_name="cfie_jax",
        pipeline_tag="text-classification" if config.task == "re" else "token-classification",
        language=None if pipeline.get("lang") == "xx" else pipeline.get("lang"),
        base_model=config.model.bert if is_from_hub else None,
        tags=["jax", "information-extraction", _TASKS[config.task][1]],
    ).to_yaml()


def _scores(metrics: Mapping[str, Any], rule: str) -> Iterator[str]:
    split = "test" if metrics.get("test") else "dev"
    report = metrics[split][rule]
    where = "the test split" if split == "test" else "the dev split, on which the model was also tuned"
    yield f"In percent, on {'a sample of ' * ('sample' in metrics)}{where}."
    if metrics.get("task") == "parser":
        yield "\n".join(f"- {title}: {report[name]:.1f}" for name, title in FIGURES.items() if name in report)
        return
    if names := PART_NAMES.get(metrics.get("task", "")):
        parts = [
            (names["spans"], report["spans"], "span_groups"),
            (names["boundary"], report, "groups"),
            (f"the same, and also by {names['strict']}", report["strict"], "groups"),
        ]
    else:
        parts = [("relations" if metrics.get("task") == "re" else "spans, by their exact bounds", report, "groups")]
    for title, part, limits in parts:
        yield (
            f"**{title.capitalize()}.** Micro-F1 is {part['micro_f1']:.1f}, with precision "
            f"{part['micro_precision']:.1f} and recall {part['micro_recall']:.1f}."
        )
        yield "\n".join(_table(part, metrics[limits], metrics.get("unseen") == "counted"))
    if notes := scope_notes(metrics, report):
        yield " ".join(notes)


def _table(report: Mapping[str, Any], limits: Mapping[str, Any], counts_unseen: bool) -> Iterator[str]:
    """Yields the lines of the table by label frequency. Mentions are those of the labels that a mean is over."""
    mentions = dict.fromkeys((*GROUPS, "unseen"), 0)
    for label in report["classes"].values():
        mentions["few" if label["group"] == "unseen" and counts_unseen else label["group"]] += label["support"]
    few, many = limits["few"], limits["many"]
    ranges = (f"up to {few:,g}", f"over {few:,g}, under {many:,g}", f"{many:,g} or more")
    rows = [(name.title(), text, report[name], mentions[name]) for name, text in zip(GROUPS, ranges, strict=True)]
    yield f"| Group | Training {limits['count']} | Labels | Mentions scored | Mean precision | Mean recall | Macro-F1 |"
    yield "|---|---|---:|---:|---:|---:|---:|"
    for title, text, means, count in [*rows, ("All", "any", report, sum(mentions[name] for name in GROUPS))]:
        figures = (means[key] for key in ("mean_precision", "mean_recall", "macro_f1"))
        cells = ["-" if figure is None else f"{figure:.1f}" for figure in figures]
        yield f"| {title} | {text} | {means['types']:,g} | {count:,.0f} | {' | '.join(cells)} |"


def _labels(task: Task) -> Iterator[str]:
    for kind, known in task.labels_by_kind.items():
        title = _KINDS[kind]
        counted = sorted(zip(known.labels, known.annotated or known.mentions, strict=True), key=lambda pair: -pair[1])
        yield f"{title}, with their mentions in training: " + ", ".join(f"{_code(each)} {n:,}" for each, n in counted)


def _bundled(config: Config, pipeline: Mapping[str, Any], has_vectors: bool) -> Iterator[str]:
    components = ", ".join(map(_code, ["tokenizer", *pipeline.get("components", ())]))
    licence = _licence(pipeline.get("license"))
    yield f"- The spaCy pipeline {_code(config.data.spacy_model)}: {components}, and any vectors they read. {licence}"
    if has_vectors and config.data.vectors in ("spacy", "auto"):
        yield "- That pipeline's word vectors. Its `meta.json` lists their sources and licences."
    elif has_vectors:
        yield f"- The word vectors {_code(PurePosixPath(config.data.vectors).name)}. {_licence(None)}"
    if config.data.trees == "learnt":
        yield "- Any parser in `trees/`, which keeps the terms of the pipeline or the treebank that taught it."
    if config.model.encoder == "bert":
        name = config.model.bert
        known = next((licence for names, licence in _LICENCES.items() if re.fullmatch(names, name)), None)
        weights = "the layers that the model reads" if config.model.bert_frozen else "its weights as they were tuned"
        yield f"- The encoder {_code(name)}: its tokenizer, and {weights}. {_licence(known)}"


def _licence(name: str | None) -> str:
    return f"Licence: {_code(name)}." if name else "Licence: not known, so ask its source."


def _code(text: str) -> str:
    """Returns a code span, in which Markdown and HTML mean nothing. Keep it out of tables, where `|` still does."""
    text = printable(str(text))
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text or not text else f"{fence}{text}{fence}"
