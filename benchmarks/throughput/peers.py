"""What a user might run in our place, from raw text to spans, each in its fastest ordinary setup."""

import importlib.util
import itertools
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks.common.measuring import say
from cfie_jax.model.trained import Model
from cfie_jax.syntax.pipelines import locate

Predict = Callable[[list[str]], object]
Logits = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""From a batch's piece ids and attention mask to each piece's logits."""

BATCH_PIECES, WINDOW, STRIDE = 1024, 256, 32
"""A batch's size, and the windows in which a long text is read, with their overlap."""


def of_spacy(model: Model, scratch: Path) -> dict[str, Predict]:
    """Returns the model's spaCy pipeline, whole and as its entity recogniser alone."""
    import spacy

    folder = locate(model.config.data.spacy_model)
    pipelines = {"spaCy's pipeline": spacy.load(folder), "spaCy's NER": spacy.load(folder, enable=["ner"])}
    return {name: lambda texts, nlp=nlp: [doc.ents for doc in nlp.pipe(texts)] for name, nlp in pipelines.items()}  # type: ignore[misc]


def with_encoder(model: Model, scratch: Path) -> dict[str, Predict]:
    """Returns taggers on the layers of the encoder that our model runs, under one untrained linear head."""
    import transformers

    assert model.encoder is not None
    transformers.logging.set_verbosity_error()  # It would list the layers that are left out.
    folder, layers = model.encoder.folder, max(model.encoder.spec.layer_numbers(model.config.model.bert_layers))
    tokenizer, device = (
        transformers.AutoTokenizer.from_pretrained(folder),
        "cuda" if torch.cuda.is_available() else "cpu",
    )

    def tagger(dtype: torch.dtype) -> Any:
        options: dict[str, Any] = {"num_labels": model.tags.size, "num_hidden_layers": layers, "dtype": dtype}
        network = transformers.AutoModelForTokenClassification.from_pretrained(folder, **options)
        network.classifier.bias.data[0] = 10  # It finds no spans, which spares it some work.
        return network.eval()

    def in_pytorch(network: Any) -> Logits:
        @torch.inference_mode()
        def logits(*inputs: np.ndarray) -> np.ndarray:
            return network(*(torch.as_tensor(each, device=device) for each in inputs)).logits.float().cpu().numpy()

        return logits

    setups = {
        f"transformers, {name}": in_pytorch(tagger(dtype).to(device))
        for name, dtype in (("f32", torch.float32), ("bf16", torch.bfloat16))
    }
    if importlib.util.find_spec("onnxruntime"):
        setups["ONNX Runtime, int8"] = _in_onnx_runtime(tagger(torch.float32), scratch)
    else:
        say("ONNX Runtime is left out. To have it, pip install onnx onnxruntime.")
    size = BATCH_PIECES * (32 if device == "cuda" else 1)
    return {name: partial(spans_in, tokenizer, logits, size) for name, logits in setups.items()}


def spans_in(tokenizer: Any, logits: Logits, batch_pieces: int, texts: list[str]) -> list[list[tuple[int, int, int]]]:
    """Tags texts in batches of similar lengths. It does less than transformers' `pipeline`, and is faster."""
    options = {"max_length": WINDOW, "stride": STRIDE, "truncation": True, "return_overflowing_tokens": True}
    encoded = tokenizer(texts, return_offsets_mapping=True, **options)
    pieces, spans = encoded["input_ids"], [list[tuple[int, int, int]]() for _ in texts]
    left = sorted(range(len(pieces)), key=lambda row: -len(pieces[row]))
    while left:
        width = len(pieces[left[0]])
        rows, left = left[: max(1, batch_pieces // width)], left[max(1, batch_pieces // width) :]
        mask = np.arange(width) < np.array([[len(pieces[row])] for row in rows])
        ids = np.full(mask.shape, tokenizer.pad_token_id)
        ids[mask] = np.concatenate([pieces[row] for row in rows])
        for row, tags in zip(rows, logits(ids, mask.astype(np.int64)).argmax(-1).tolist(), strict=True):
            tagged = zip(tags, encoded["offset_mapping"][row], strict=False)
            for tag, run in itertools.groupby(tagged, key=lambda piece: piece[0]):
                if tag:
                    offsets = [offset for _, offset in run]
                    spans[encoded["overflow_to_sample_mapping"][row]].append((offsets[0][0], offsets[-1][1], tag))
    return spans


def _in_onnx_runtime(network: Any, scratch: Path) -> Logits:
    """Exports the network, fuses its attention and norms, and quantises its weights to 8 bits."""
    import onnx
    import onnxruntime
    from onnxruntime.quantization import quantize_dynamic
    from onnxruntime.transformers.optimizer import optimize_model

    names, (plain, fused, small) = ["input_ids", "attention_mask"], (str(scratch / f"{n}.onnx") for n in range(3))
    example = (torch.full((2, 8), 5), torch.tensor([[1] * 8, [1] * 7 + [0]]))
    axes = {name: {0: "rows", 1: "width"} for name in names}
    network.set_attn_implementation("eager")
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(network, example, plain, input_names=names, dynamic_axes=axes, dynamo=False)
    optimize_model(plain, "bert", network.config.num_attention_heads, network.config.hidden_size).save_model_to_file(
        fused
    )
    quantize_dynamic(fused, small, extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT})
    session = onnxruntime.InferenceSession(small, providers=["CPUExecutionProvider"])
    return lambda *inputs: session.run(None, dict(zip(names, inputs, strict=True)))[0]
