"""Adding a label to a trained model, on ATIS: python -m benchmarks.new_label --json FILE

A small BiLSTM is trained on records from which one label was erased. It then goes on with a few other records that have
that label alone: from its run, from its model folder alone, and without replay as a control. Every model is scored on
the fully labelled dev and test files. docs/systems.md has the figures.
"""

import argparse
import dataclasses
import json
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import cfie_jax
from benchmarks.common.measuring import machine
from cfie_jax.config.loading import resolve
from cfie_jax.corpus.records import Record, write_records
from cfie_jax.corpus.splits.loading import load_splits, sample
from cfie_jax.support.files import write_json

LABEL, OLD_RECORDS, NEW_RECORDS = "depart_date.day_name", 2000, 200
SETTINGS = {"data.trees": "file", "data.test_share": "0", "model.char_size": "0", "model.encoder_size": "64"}
SETTINGS |= {"train.epochs": "8", "train.learning_rate": "0.01", "train.buckets": "2"}


def annotated(records: Sequence[Record], for_new_label: bool) -> list[Record]:
    """Returns the records with the spans of LABEL alone, or with all the others."""
    return [
        dataclasses.replace(record, spans=[span for span in record.spans if (span.label == LABEL) == for_new_label])
        for record in records
    ]


def figures(metrics: Mapping[str, Any]) -> dict[str, float]:
    """Returns the micro-F1 over all labels but LABEL, and the F1 of that."""
    classes = dict(metrics["test"][metrics["rule"]]["classes"])
    new = classes.pop(LABEL)
    right = sum(each["recall"] * each["support"] for each in classes.values())
    old = 2 * right / sum(each["support"] + each["predicted"] for each in classes.values())
    return {
        "old_labels_f1": round(old, 1),
        **{f"new_label_{key}": round(new[key], 1) for key in ("precision", "recall", "f1")},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--splits", nargs="+", default=["dev", "test"], choices=["dev", "test"], help="what to score")
    parser.add_argument("--workdir", type=Path, default=Path("runs/new-label"), help="gets a folder for each run")
    parser.add_argument("--json", metavar="FILE", help="where to write the figures")
    flags = parser.parse_args()
    corpus, work = load_splits(resolve("atis:authors")), flags.workdir
    held = {record.text for name in ("dev", "test") for record in corpus[name]}
    records = sample([each for each in corpus["train"] if each.text not in held], OLD_RECORDS + NEW_RECORDS)
    new = sample(records, NEW_RECORDS)
    write_records(work / "old.jsonl", annotated([each for each in records if each not in new], False))
    write_records(work / "new.jsonl", annotated(new, True))

    def trained(name: str, file: str, settings: Mapping[str, str]) -> dict[str, Any]:
        cfie_jax.train(resolve("ner:bilstm", {**SETTINGS, "data.train": str(work / file), **settings}), work / name)
        model = cfie_jax.load(work / name)
        return {split: figures(model.evaluate(corpus[split], model.rule)) for split in flags.splits}

    models = {"start": trained("start", "old.jsonl", {})}
    shutil.copytree(work / "start/model", work / "model-alone", dirs_exist_ok=True)
    for name, start, replay in (("run", "start", True), ("model", "model-alone", True), ("control", "start", False)):
        settings = {"train.start_from": str(work / start), "train.replay": str(replay)}
        models[name] = trained(f"from-{name}", "new.jsonl", settings)
    print(json.dumps(models, indent=2))
    if flags.json:
        data = {"corpus": "atis/cfie", "label": LABEL, "old_records": OLD_RECORDS, "new_records": NEW_RECORDS}
        data["new_mentions"] = sum(span.label == LABEL for record in new for span in record.spans)
        header = {"format": 1, "command": "python -m benchmarks.new_label", "machine": machine(), "seed": 0}
        write_json(flags.json, header | data | {"models": models})


if __name__ == "__main__":
    main()
