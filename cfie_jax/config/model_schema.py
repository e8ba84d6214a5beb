"""The sections of the config that describe the model and its counterfactual mask."""

# ruff: noqa: RUF009  # `setting` returns a dataclass field.

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from cfie_jax.config import conditions as has
from cfie_jax.config.conditions import BERT, RELATIONS, TAGGER, TRAINED, WORDS, positive, when
from cfie_jax.config.fields import Distinct, Share, must, setting

Scheme = Literal["bio", "bioes"]
Scope = Literal["none", "token", "parent", "one_hop", "token_and_one_hop", "two_hop", "path", "context", "null"]
Arguments = Literal["plain", "typed", "marked"]
PerWord = Annotated[float, Field(gt=0, le=16)]
Heads = Annotated[Distinct[Literal["x", "s", "pos", "ner"]], must("include x", lambda heads: "x" in heads)]


@dataclass(frozen=True)
class ModelConfig:
    word_size: PositiveInt = setting(
        300, "The size of word vectors, without pretrained ones", TRAINED, WORDS, when("data.vectors", "none", "auto")
    )
    vector_scale: PositiveFloat = setting(
        1.0, "Multiplies pretrained vectors, to weigh them against BERT's states", TRAINED, WORDS, has.VECTORS
    )
    tune_words_from: NonNegativeInt = setting(
        2,
        "Words add a trained vector to the pretrained one, from [a table](formats.md#what-a-model-reveals) with a row "
        "for each word seen this often. 0: none do",
        TRAINED,
        WORDS,
    )
    char_size: NonNegativeInt = setting(100, "The character CNN's embedding size. 0 removes the CNN", TRAINED, WORDS)
    char_hidden_size: PositiveInt = setting(400, "The CNN's hidden size", TRAINED, WORDS, positive("model.char_size"))
    feature_size: PositiveInt = setting(
        30, "The size of POS, entity-tag and dependency-label embeddings", TRAINED, has.EMBEDS_FEATURES
    )
    encoder: Literal["words", "bilstm", "bert", "word_list"] = setting(
        "words",
        "What computes S: the inputs unchanged, `bilstm` or `bert`. `word_list` is the counting baseline",
        choices_require={"word_list": [TAGGER]},
    )
    encoder_size: PositiveInt = setting(200, "The BiLSTM's size per direction", TRAINED, has.BILSTM)
    encoder_layers: PositiveInt = setting(1, "The BiLSTM's layers", has.BILSTM)
    bidirectional: bool = setting(True, "Whether that LSTM reads both ways", has.BILSTM)
    bert: str = setting(
        "google-bert/bert-base-cased",
        "A BERT, RoBERTa, XLM-RoBERTa, CamemBERT, DistilBERT, ELECTRA or ModernBERT: a hub name with any `@revision`, "
        "or a folder with safetensors weights, config and tokenizer",
        BERT,
    )
    bert_frozen: bool = setting(False, "Cache BERT's output for each corpus instead of tuning it", BERT)
    bert_layers: Distinct[int] = setting((-1,), "The layers to average, from 1, or from the top if negative", BERT)
    bert_keeps_words: bool = setting(False, "Put word vectors and characters beside BERT's state", BERT)
    edge: Literal["none", "dglstm", "gcn", "aggcn", "lstm", "mlp"] = setting(
        "dglstm",
        "What computes X from S: `dglstm` (Eq. 4), `gcn` (Eq. 3) or `aggcn` over the tree; `lstm`; `mlp`; `none`",
    )
    edge_size: PositiveInt = setting(200, "The edge's size, per direction for an LSTM", TRAINED, has.EDGE)
    edge_input_size: NonNegativeInt = setting(
        0,
        "A GELU layer narrows S to this size before the LSTM, for speed. 0: none",
        when("model.edge", "dglstm", "lstm"),
    )
    edge_layers: PositiveInt = setting(
        1, "The edge's layers", has.EDGE, when("model.edge", "dglstm", "gcn", "lstm", "mlp")
    )
    gcn_form: Literal["normalised", "paper"] = setting(
        "normalised", "ReLU over the neighbours' mean. `paper`: a sigmoid over their sum", when("model.edge", "gcn")
    )
    heads: Heads = setting(("x", "s", "pos"), "The classifiers that make Y: `x`, and any of `s`, `pos`, `ner`")
    fusion: Literal["sum", "gated"] = setting("sum", "How the heads combine: `sum` or `gated`")
    recase: bool = setting(
        False, "Train on some copies [in capitals](formats.md#raw-text) too, and recase such text for BERT", TRAINED
    )
    label_names: bool = setting(False, "Heads X and S also use the word vectors of label names", requires=[has.VECTORS])
    label_parts: bool = setting(
        False, "Labels share weights for common parts of their names, split at `.`, `:`, `/` or `-`"
    )
    crf: bool = setting(False, "A CRF over the X head, which must be alone", requires=[TAGGER, has.SEQUENCE_LOSS])
    scheme: Scheme = setting("bio", "The predicted tags, `bio` or `bioes`, whatever the file has", has.TAGS)
    span_model: Literal["never", "auto", "always"] = setting(
        "never",
        "Whether the [span model](spans.md) replaces the tagger: `always`, or `auto` if spans overlap or are long",
        TAGGER,
        requires=[TAGGER],
        choices_require={"always": [has.FITS_SPAN_MODEL]},
    )
    span_width: Annotated[int, Field(ge=1, le=256)] | None = setting(
        None, "The most tokens in a span. If unset, the longest in training, from 8 to 64", has.SPAN_MODEL
    )
    top_spans: PerWord = setting(0.5, "The fewest [spans kept](spans.md#bounds) per word, beyond 4", has.SPAN_MODEL)
    top_links: PerWord = setting(0.7, "The same for pairs of those spans", has.LINKS)
    link_reach: Annotated[int, Field(ge=0, le=16)] | None = setting(
        None, "How many sentences apart a link's ends may be. If unset, what training needs, up to 4", has.LINKS
    )
    span_size: PositiveInt = setting(256, "The size of a span's X, and of a link's", has.SPAN_MODEL)
    tree_features: bool = setting(
        True, "Spans, links and the readout `between` read the tree: head words, subtrees and paths", has.TREE_FEATURES
    )
    word_dropout: Share = setting(0.04, "Dropout on whole word vectors", TRAINED, WORDS)
    input_dropout: Share = setting(0.3, "Dropout on single input numbers", TRAINED)
    hidden_dropout: Share = setting(0.3, "Dropout after BERT and each LSTM, GCN or MLP layer", TRAINED)
    edge_dropout: Share | None = setting(None, "Replaces `hidden_dropout` within the edge", TRAINED, has.EDGE)
    aggcn_sublayers: tuple[int, ...] = setting(
        (2, 4), "The sublayers of each tree block, which the attention blocks repeat", has.AGGCN
    )
    aggcn_heads: PositiveInt = setting(3, "AGGCN's attention heads", has.AGGCN)
    input_features: Distinct[Literal["pos", "ner", "role"]] = setting(
        (),
        "Embeddings beside each word: `pos`, `ner`, and `role` (which argument of a relation it is in)",
        WORDS,
        requires=[WORDS],
        choices_require={"role": [RELATIONS]},
    )
    arguments: Arguments = setting(
        "plain",
        "`typed` replaces a relation's arguments by role and type; `marked` puts `$`, `#` or `@` around them",
        requires=[RELATIONS],
        choices_require={"typed": [has.TYPE_VECTORS]},
    )
    prune: NonNegativeInt | None = setting(
        None, "Keep only words within this many links below the path between the arguments", requires=[RELATIONS]
    )
    readout: Literal["max", "attention", "means", "between"] = setting(
        "max",
        "A relation's X: maxima over the sentence and each argument; position-aware `attention`; R-BERT's `means`; "
        "or `between`: maxima over each argument, the path and the words between, with distances",
        requires=[RELATIONS],
        choices_require={"means": [when("model.arguments", "marked")]},
    )
    readout_size: PositiveInt = setting(
        200, "The size of the readout's layers and attention", RELATIONS, TRAINED, has.SIZED_READOUT
    )
    readout_layers: NonNegativeInt = setting(2, "The ReLU layers after the readout", RELATIONS)
    bert_precision: Literal["auto", "f32", "bf16"] = setting(
        "auto",
        "`f32` or `bf16`, for a tuned or frozen BERT. `auto` is bf16 on an accelerator, or a CPU that has it",
        BERT,
        choices_require={"bf16": [BERT]},
    )
    bert_remat: bool = setting(False, "Save memory by recomputing BERT in the backward pass", BERT, has.TUNED_BERT)

    @property
    def reads_words(self) -> bool:
        """Whether word vectors and characters are among the inputs."""
        return self.encoder != "bert" or self.bert_keeps_words

    @property
    def needs_vectors(self) -> bool:
        return self.label_names or (self.reads_words and self.encoder != "word_list")

    def is_blind(self, has_vectors: bool) -> bool:
        """Whether words would have no vector at all: none from BERT, none pretrained and none trained."""
        return self.needs_vectors and not (self.encoder == "bert" or has_vectors or self.tune_words_from)

    @property
    def tunes_bert(self) -> bool:
        return self.encoder == "bert" and not self.bert_frozen


@dataclass(frozen=True)
class MaskConfig:
    scope: Scope = setting(
        "parent",
        "The words hidden for each token: `token`, `parent`, `one_hop` (parent and children), `token_and_one_hop`, "
        "`two_hop` (within two links, less the token), `null` (all). For relations: `token` (the arguments), "
        "`path` (those and the shortest paths between), `context` (all but the arguments) or `null`. `none` turns "
        "counterfactuals off",
        choices_require={"path": [RELATIONS], "context": [RELATIONS]}
        | {scope: [has.FINDS_SPANS] for scope in ("parent", "one_hop", "token_and_one_hop", "two_hop")},
    )
    site: Literal["input", "edge"] = setting(
        "edge",
        "Where words are hidden. `input`: before the encoder (zeroed, or BERT's mask token), which runs again for each "
        "mask. `edge`: after it, once each word has read its parent",
        has.MASK,
    )
    features: Distinct[Literal["pos", "ner"]] = setting((), "Also zero the `pos` or `ner` head's input", has.MASK)
