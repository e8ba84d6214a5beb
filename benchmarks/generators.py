"""Every generator on 300 SemEval sentences: python -m benchmarks.generators --json FILE

It measures how often each makes a record, how many words that changes, GPT-2's perplexity, and the time. The judge is
PA-LSTM, with seed 0. A generator that the workdir already has is not run again. docs/coco.md quotes the figures.
"""

import argparse
import dataclasses
import difflib
import json
import statistics
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, get_args

import numpy as np

import cfie_jax
from benchmarks.common.measuring import machine, say
from cfie_jax.augmentation.language_models import CausalLM
from cfie_jax.config.coco_schema import GeneratorName
from cfie_jax.config.loading import resolve
from cfie_jax.corpus.records import Record
from cfie_jax.corpus.splits.loading import load_splits
from cfie_jax.experiment.augmentation import Generation
from cfie_jax.experiment.preparation import Corpus, prepare
from cfie_jax.experiment.run_folder import RunFolder
from cfie_jax.model.trained import Model
from cfie_jax.pretrained.gpt2 import Gpt2Checkpoint
from cfie_jax.storage.model_folder import load_model
from cfie_jax.support.files import absolute, write_json

CONFIG, SENTENCES, GPT2 = "semeval:palstm", 300, "openai-community/gpt2"
OWN_SETTINGS = {
    **{name: {"coco.copies": "1", "coco.balance": "0"} for name in ("new_frame", "new_names")},
    "new_context": {"coco.nearest": "true", "coco.rarity": "1", "coco.check": "donor"},
}
"""The first two try one record for each sentence, as the others do. The last has the settings of `coco_tail`."""


def changed_share(before: Sequence[str], after: Sequence[str]) -> float:
    """Returns the share of the longer sentence's words that the other does not have in the same order."""
    blocks = difflib.SequenceMatcher(None, before, after, autojunk=False).get_matching_blocks()
    return 1 - sum(block.size for block in blocks) / max(len(before), len(after))


def generated(name: str, corpus: Corpus, backbone: Model, folder: RunFolder) -> dict[str, Any]:
    """Runs one generator into the folder. Returns its counts, and its seconds with loading and compiling."""
    if not (folder.path / "measured.json").exists():
        settings = {"coco.sample": str(SENTENCES), **OWN_SETTINGS.get(name, {})}
        config, started = resolve(f"{CONFIG},{name}", settings), time.perf_counter()
        counts = Generation(corpus, config).run(backbone if config.coco.needs_backbone else None, folder)
        folder.write_json(
            "measured.json", {"steps": counts["steps"][name], "seconds": round(time.perf_counter() - started, 1)}
        )
    return json.loads((folder.path / "measured.json").read_bytes())


def quality(records: Sequence[Record], gpt2: CausalLM) -> dict[str, float]:
    """Returns the mean percentage of changed words, and the median perplexity of the records and of their sources."""
    if not records:
        return {}

    def perplexity(texts: Sequence[str]) -> float:
        return round(statistics.median(float(np.exp(losses.mean())) for losses in gpt2.losses(texts)), 1)

    shares = [changed_share(record.extra["source"]["tokens"], record.tokens) for record in records]
    return {
        "changed": round(100 * statistics.mean(shares), 1),
        "perplexity": perplexity([record.text for record in records]),
        "source_perplexity": perplexity([record.extra["source"]["text"] for record in records]),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, help=f"a trained run of {CONFIG}; by default it is trained")
    parser.add_argument(
        "--workdir", type=Path, default=Path("runs/generators"), help="gets a folder for each generator"
    )
    parser.add_argument("--json", metavar="FILE", help="where to write the figures")
    flags = parser.parse_args()
    config = resolve(CONFIG)
    if not flags.model:
        cfie_jax.train(
            dataclasses.replace(config, score=dataclasses.replace(config.score, test=False)), flags.workdir / "backbone"
        )
    corpus, backbone = prepare(load_splits(config), config), load_model(flags.model or flags.workdir / "backbone")
    gpt2, rows = CausalLM(Gpt2Checkpoint(GPT2), half=False), {}
    for name in get_args(GeneratorName):
        folder = RunFolder(absolute(flags.workdir / name))
        rows[name] = generated(name, corpus, backbone, folder) | quality(folder.read_generated(), gpt2)
        say(f"{name}: {rows[name]}")
    if flags.json:
        command = "python -m benchmarks.generators"
        write_json(flags.json, {"format": 1, "command": command, "machine": machine("spacy"), "generators": rows})


if __name__ == "__main__":
    main()
