"""The size of a run's export, beside whole copies of its parts, and whether the export predicts the same.

    python -m benchmarks.exports runs/entities runs/triggers --texts 40

The texts are the first of the run's test split, given raw. The run parses them even if its rule reads no trees. The
export is deleted afterwards.
"""

import argparse
import dataclasses
import tempfile
from collections.abc import Iterable
from pathlib import Path

import cfie_jax
from cfie_jax.corpus.records import Record
from cfie_jax.model.trained import Model
from cfie_jax.storage.exporting import export
from cfie_jax.storage.model_folder import load_model
from cfie_jax.support.environment import cache_folder
from cfie_jax.syntax.pipelines import locate


def whole_size(run: Path, model: Model) -> int:
    """Returns the bytes of the model folder, the spaCy pipeline, the cached vectors and the encoder."""
    folders = [run / "model", locate(model.config.data.spacy_model)]
    folders += [cache_folder() / "vectors" / model.vectors.key] if model.vectors else []
    files = [file for folder in folders for file in folder.rglob("*") if file.is_file()]
    return sum(file.stat().st_size for file in [*files, *(model.encoder.files() if model.encoder else ())])


def answers(records: Iterable[Record]) -> list[tuple]:
    return [(each.tokens, each.sentence_starts, each.spans, each.relations) for each in records]


def measure(run: Path, count: int) -> str:
    model = load_model(run)
    tested = cfie_jax.read(run / "predictions/test.jsonl", model.config.task)[:count]
    texts = [Record(each.id, each.text, labelled=False) for each in tested]
    if model.config.task == "re":
        texts = [dataclasses.replace(each, labelled=False) for each in tested]
    expected = cfie_jax.load(run)(texts)
    with tempfile.TemporaryDirectory() as scratch:
        size, whole = export(run, scratch), whole_size(run, model)
        found = cfie_jax.load(scratch)(texts)
    same = sum(one == other for one, other in zip(answers(expected), answers(found), strict=True))
    predictions = sum(len(each.spans) + len(each.relations) for each in expected)
    return (
        f"{run}: {whole / 1e6:,.0f} MB whole, {size / 1e6:,.0f} MB exported ({size / whole:.0%}). {same} of "
        f"{len(texts)} texts have the same tokens, sentences, predictions ({predictions} in all) and scores."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("runs", nargs="+", type=Path, metavar="RUN", help="a finished run with a labelled test split")
    parser.add_argument("--texts", type=int, default=40)
    flags = parser.parse_args()
    for run in flags.runs:
        print(measure(run, flags.texts), flush=True)


if __name__ == "__main__":
    main()
