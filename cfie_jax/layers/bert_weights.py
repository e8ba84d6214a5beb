"""Reading the weights of `Bert` and of its masked-language-model head from a transformers checkpoint."""

import numpy as np

from cfie_jax.pretrained.checkpoints import Tensors
from cfie_jax.pretrained.encoders import Pretrained
from cfie_jax.support.messages import CfieError

Arrays = dict[str, np.ndarray]


def read_bert(encoder: Pretrained, depth: int) -> Arrays:
    """Returns the embeddings and the first `depth` layers under `Bert`'s names. An error lists any missing tensors."""
    tensors = Tensors(encoder.folder, encoder.family.tensors.prefixes)
    weights = _outer_weights(encoder, tensors)
    for layer in range(depth):
        for name, weight in _block_weights(encoder, tensors, layer).items():
            if not layer:
                weights[f"blocks/{name}"] = np.empty((depth, *weight.shape), np.float32)
            weights[f"blocks/{name}"][layer] = weight
    tensors.require_all("the encoder's")
    return weights


def read_word_head(encoder: Pretrained) -> Arrays:
    """Returns the weights of the masked-language-model head: a dense layer, a layer norm and each piece's bias.

    It has a table of `pieces` only if that is not tied to the encoder's.
    """
    spec, config, names = encoder.spec, encoder.config, encoder.family.head
    tensors, size = Tensors(encoder.folder, encoder.family.tensors.prefixes), spec.embedding_size
    if f"{names.dense}.weight" not in tensors:
        raise CfieError(
            f"The checkpoint in {encoder.folder} has no masked-language-model head. "
            "Set coco.masked_lm to a model that has one."
        )
    if names.activation and (activation := getattr(config, names.activation)) != "gelu":
        raise CfieError(
            f"The masked-language-model head in {encoder.folder} has the activation {activation}. "
            "Set coco.masked_lm to a model whose head has gelu."
        )

    def bias(module: str, size: int) -> np.ndarray:
        is_left_out = spec.is_modern and f"{module}.bias" not in tensors
        return np.zeros(size, np.float32) if is_left_out else tensors.read(f"{module}.bias", size)

    bias_owner = names.decoder if f"{names.decoder}.bias" in tensors else names.bias_owner or names.decoder
    head = {
        "kernel": tensors.read(f"{names.dense}.weight", size, spec.size).T,
        "bias": bias(names.dense, size),
        "scale": tensors.read(f"{names.norm}.weight", size),
        "shift": bias(names.norm, size),
        "piece_bias": bias(bias_owner, spec.pieces),
    }
    if not config.tie_word_embeddings:
        head["pieces"] = tensors.read(f"{names.decoder}.weight", spec.pieces, size)
    tensors.require_all("the masked-language-model head's")
    return head


def _outer_weights(encoder: Pretrained, tensors: Tensors) -> Arrays:
    spec, names, size = encoder.spec, encoder.family.tensors.outer, encoder.spec.embedding_size
    weights = {
        "pieces": tensors.read(f"{names['pieces']}.weight", spec.pieces, size),
        "norm/scale": tensors.read(f"{names['norm']}.weight", size),
    }
    if spec.is_modern:
        return weights | {"final_norm/scale": tensors.read(f"{names['final_norm']}.weight", size)}
    weights["norm/bias"] = tensors.read(f"{names['norm']}.bias", size)
    table = f"{names['positions']}.weight"
    if table not in tensors and getattr(encoder.config, "sinusoidal_pos_embds", False):
        weights["positions"] = _sinusoids(spec.positions, size)
    else:
        weights["positions"] = tensors.read(table, spec.positions, size)[spec.first_position :]
    if spec.has_segment:
        weights["segment"] = tensors.read(f"{names['segment']}.weight", -1, size)[0]
    if spec.projected_from:
        weights["projection/kernel"] = tensors.read(f"{names['projection']}.weight", spec.size, size).T.copy()
        weights["projection/bias"] = tensors.read(f"{names['projection']}.bias", spec.size)
    return weights


def _block_weights(encoder: Pretrained, tensors: Tensors, layer: int) -> Arrays:
    spec, names = encoder.spec, encoder.family.tensors
    size, inner, has_bias = spec.size, spec.inner_size, not spec.is_modern
    shapes = {
        "query_key_value": (size, 3 * size),
        "attended": (size, size),
        "inner": (size, 2 * inner if spec.is_modern else inner),
        "output": (inner, size),
    }

    def read(name: str, *shape: int) -> np.ndarray:
        return tensors.read(f"{names.block}.{layer}.{name}", *shape)

    weights = {}
    for ours, parts in names.dense.items():
        inputs, outputs = shapes[ours][0], shapes[ours][1] // len(parts)
        weights[f"{ours}/kernel"] = np.concatenate([read(f"{part}.weight", outputs, inputs) for part in parts]).T
        if has_bias:
            weights[f"{ours}/bias"] = np.concatenate([read(f"{part}.bias", outputs) for part in parts])
    for ours, theirs in names.norms.items():
        is_unused = (ours, layer) == ("attention_norm", 0)
        weights[f"{ours}/scale"] = np.ones(size, np.float32) if is_unused else read(f"{theirs}.weight", size)
        if has_bias:
            weights[f"{ours}/bias"] = read(f"{theirs}.bias", size)
    return weights


def _sinusoids(positions: int, size: int) -> np.ndarray:
    angles = np.arange(positions)[:, None] / 10000 ** (np.arange(size) // 2 * 2 / size)
    return np.where(np.arange(size) % 2, np.cos(angles), np.sin(angles)).astype(np.float32)
