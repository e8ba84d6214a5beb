"""Prints what the real programs, at their real sizes, would cost on an H100. To record them as the budget:

tools/python -m tests.tools.h100_costs > tests/tools/h100_budget.json
"""

import json
import sys
import tempfile
from importlib import metadata
from pathlib import Path

import numpy as np
import safetensors.numpy

from tools.estimates.targets import CHIPS, absent_devices

FIGURES = ("kernels", "bytes", "memory_bytes")
CASES = {
    "tagger": ("maven:subset", "entities", ("training", "prediction")),
    "span model": ("joint:light", "links", ("training", "prediction")),
    "relations": ("re:light", "pairs", ("training", "prediction")),
    "encoder": ("ner:frozen", "entities", ("encoding", "prediction")),
}


def write_encoder(folder):
    """Two layers of BERT-base's sizes, with zeros for weights, and without the seconds that importing PyTorch takes."""
    from cfie_jax.pretrained.families import FAMILIES

    folder.mkdir()
    (folder / "vocab.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\nthe\n")
    (folder / "config.json").write_text(json.dumps({"model_type": "bert", "vocab_size": 6, "num_hidden_layers": 2}))
    names, size = FAMILIES["bert"].tensors, 768
    shapes = {names.outer[name]: (rows, size) for name, rows in {"pieces": 6, "positions": 512, "segment": 2}.items()}
    shapes[names.outer["norm"]] = (size,)
    for layer in (f"{names.block}.0", f"{names.block}.1"):
        wide = {"inner": (4 * size, size), "output": (size, 4 * size)}
        shapes |= {
            f"{layer}.{part}": wide.get(own, (size, size)) for own, parts in names.dense.items() for part in parts
        }
        shapes |= {f"{layer}.{norm}": (size,) for norm in names.norms.values()}
    tensors = {f"{name}.weight": np.zeros(shape, np.float32) for name, shape in shapes.items()}
    tensors |= {f"{name}.bias": np.zeros(shape[0], np.float32) for name, shape in shapes.items()}
    safetensors.numpy.save_file(tensors, folder / "model.safetensors")
    return folder


def main(folder):
    devices = absent_devices("h100")
    from cfie_jax.config.loading import resolve
    from cfie_jax.corpus.records import write_records
    from tests.builders import random_records, relation_records
    from tools.estimates.steps import step_costs

    corpora = {"entities": random_records([32] * 40), "pairs": relation_records([32] * 40)}
    corpora["links"] = corpora["pairs"]
    for name, records in corpora.items():
        for split, own in (("train", records[:32]), ("dev", records[32:])):
            write_records(folder / name / f"{split}.jsonl", own)
    (folder / "vectors.txt").write_text("the" + " 1" * 300)
    encoder = {"model.bert": str(write_encoder(folder / "bert")), "model.bert_layers": "-1"}
    costs = {}
    for case, (config, corpus, only) in CASES.items():
        data = {"dir": str(folder / corpus), "trees": "file", "vectors": str(folder / "vectors.txt"), "test_share": "0"}
        settings = {f"data.{key}": value for key, value in data.items()}
        settings |= encoder if case == "encoder" else {"train.cross_fit": "0"}
        for step, figures in step_costs(resolve(config, settings), devices, CHIPS["h100"], only).items():
            costs[f"{case}: {step}"] = {name: figures[name] for name in FIGURES}
    json.dump({"jaxlib": metadata.version("jaxlib"), "steps": costs}, sys.stdout, indent=1)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
