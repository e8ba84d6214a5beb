"""The table of encoder families: what each calls its sizes and its tensors, and which of its settings we compute."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any


@dataclass(frozen=True)
class TensorNames:
    """A checkpoint's names for the modules of `Bert`, without their `.weight` or `.bias`."""

    prefixes: tuple[str, ...]
    """A checkpoint with a head puts one of these before the encoder's names."""
    outer: Mapping[str, str]
    """The modules outside the blocks."""
    block: str
    dense: Mapping[str, tuple[str, ...]]
    """A block's dense layers. Several of theirs are joined side by side."""
    norms: Mapping[str, str]


@dataclass(frozen=True)
class HeadNames:
    """A checkpoint's names for the modules of its masked-language-model head."""

    dense: str
    norm: str
    decoder: str
    bias_owner: str | None = None
    """The module that holds the decoder's bias, if the decoder may not."""
    activation: str | None = None
    """The config's key for the head's activation, if it has its own."""


@dataclass(frozen=True)
class Family:
    title: str
    sizes: Callable[[Any], dict[str, Any]]
    """From transformers' config to the fields of `BertSpec` that families name differently."""
    tensors: TensorNames
    head: HeadNames
    required: Mapping[str, Any] = field(
        default_factory=lambda: {"hidden_act": "gelu", "position_embedding_type": "absolute"}
    )
    """The only value that we compute for each of these keys of the config."""
    objection: Callable[[Any], str | None] = lambda config: None
    """Says what else in a config we do not compute."""


def _bert_sizes(config: Any) -> dict[str, Any]:
    return {
        "inner_size": config.intermediate_size,
        "first_position": 0,
        "epsilon": config.layer_norm_eps,
        "hidden_dropout": config.hidden_dropout_prob,
        "attention_dropout": config.attention_probs_dropout_prob,
    }


def _roberta_sizes(config: Any) -> dict[str, Any]:
    return _bert_sizes(config) | {"first_position": config.pad_token_id + 1}


def _electra_sizes(config: Any) -> dict[str, Any]:
    is_projected = config.embedding_size != config.hidden_size
    return _bert_sizes(config) | {"projected_from": config.embedding_size if is_projected else None}


def _distilbert_sizes(config: Any) -> dict[str, Any]:
    return {
        "inner_size": config.hidden_dim,
        "first_position": 0,
        "epsilon": 1e-12,
        "hidden_dropout": config.dropout,
        "attention_dropout": config.attention_dropout,
        "has_segment": False,
        "drops_attended": False,
    }


def _modernbert_sizes(config: Any) -> dict[str, Any]:
    thetas = {kind: rope["rope_theta"] for kind, rope in config.rope_parameters.items()}
    theta = thetas["full_attention"]
    by_kind = {
        "full_attention": (theta, config.max_position_embeddings),
        "sliding_attention": (thetas["sliding_attention"] or theta, config.local_attention // 2),  # It may be null.
    }
    return {
        "inner_size": config.intermediate_size,
        "first_position": 0,
        "epsilon": config.norm_eps,
        "hidden_dropout": config.embedding_dropout,
        "attention_dropout": config.attention_dropout,
        "inner_dropout": config.mlp_dropout,
        "has_segment": False,
        "rotary": tuple(by_kind[kind] for kind in config.layer_types),
    }


def _modernbert_objection(config: Any) -> str | None:
    scalings = {rope["rope_type"] for rope in config.rope_parameters.values()} - {"default"}
    if scalings:
        return f"its rotary positions are scaled ({min(scalings)})"
    kinds = set(config.layer_types) - {"full_attention", "sliding_attention"}
    return f"it has layers of the type {min(kinds)}" if kinds else None


_EMBEDDINGS = {
    "pieces": "embeddings.word_embeddings",
    "positions": "embeddings.position_embeddings",
    "norm": "embeddings.LayerNorm",
}
_BERT_TENSORS = TensorNames(
    prefixes=("bert.", "roberta.", "camembert.", "electra."),
    outer=_EMBEDDINGS | {"segment": "embeddings.token_type_embeddings", "projection": "embeddings_project"},
    block="encoder.layer",
    dense={
        "query_key_value": ("attention.self.query", "attention.self.key", "attention.self.value"),
        "attended": ("attention.output.dense",),
        "inner": ("intermediate.dense",),
        "output": ("output.dense",),
    },
    norms={"attended_norm": "attention.output.LayerNorm", "output_norm": "output.LayerNorm"},
)
_DISTILBERT_TENSORS = TensorNames(
    prefixes=("distilbert.",),
    outer=_EMBEDDINGS,
    block="transformer.layer",
    dense={
        "query_key_value": ("attention.q_lin", "attention.k_lin", "attention.v_lin"),
        "attended": ("attention.out_lin",),
        "inner": ("ffn.lin1",),
        "output": ("ffn.lin2",),
    },
    norms={"attended_norm": "sa_layer_norm", "output_norm": "output_layer_norm"},
)
_MODERNBERT_TENSORS = TensorNames(
    prefixes=("model.",),
    outer={"pieces": "embeddings.tok_embeddings", "norm": "embeddings.norm", "final_norm": "final_norm"},
    block="layers",
    dense={"query_key_value": ("attn.Wqkv",), "attended": ("attn.Wo",), "inner": ("mlp.Wi",), "output": ("mlp.Wo",)},
    norms={"attention_norm": "attn_norm", "inner_norm": "mlp_norm"},
)
_ROBERTA = Family(
    "RoBERTa",
    _roberta_sizes,
    _BERT_TENSORS,
    HeadNames("lm_head.dense", "lm_head.layer_norm", "lm_head.decoder", bias_owner="lm_head"),
)

FAMILIES = {
    "bert": Family(
        "BERT",
        _bert_sizes,
        _BERT_TENSORS,
        HeadNames(
            "cls.predictions.transform.dense",
            "cls.predictions.transform.LayerNorm",
            "cls.predictions.decoder",
            bias_owner="cls.predictions",
        ),
    ),
    "roberta": _ROBERTA,
    "xlm-roberta": replace(_ROBERTA, title="XLM-RoBERTa"),
    "camembert": replace(_ROBERTA, title="CamemBERT"),
    "distilbert": Family(
        "DistilBERT",
        _distilbert_sizes,
        _DISTILBERT_TENSORS,
        HeadNames("vocab_transform", "vocab_layer_norm", "vocab_projector"),
        required={"activation": "gelu"},
    ),
    "electra": Family(
        "ELECTRA",
        _electra_sizes,
        _BERT_TENSORS,
        HeadNames("generator_predictions.dense", "generator_predictions.LayerNorm", "generator_lm_head"),
    ),
    "modernbert": Family(
        "ModernBERT",
        _modernbert_sizes,
        _MODERNBERT_TENSORS,
        HeadNames("head.dense", "head.norm", "decoder", activation="classifier_activation"),
        required={"hidden_activation": "gelu", "attention_bias": False, "mlp_bias": False, "norm_bias": False},
        objection=_modernbert_objection,
    ),
}
"""By the `model_type` of config.json."""
