"""The conditions that the schema's fields name: when a key matters, or what a value requires."""

from operator import attrgetter

from cfie_jax.config.fields import Condition
from cfie_jax.config.rules import either, tunes


def when(key: str, *values: str) -> Condition:
    """Returns the condition that a key has one of these values."""
    return Condition(f"{key}={either(values)}", lambda c: attrgetter(key)(c) in values)


def positive(key: str) -> Condition:
    """Returns the condition that a key's value is above 0."""
    return Condition(f"{key} above 0", attrgetter(key))


def generator(*names: str) -> Condition:
    """Returns the condition that one of these CoCo generators is on."""
    return Condition(f"the generator {either(names)}", lambda c: not set(names).isdisjoint(c.coco.generators))


TAGGER = Condition("the task ner or ed", lambda c: c.task in ("ner", "ed"))
FINDS_SPANS = Condition("a task other than re", lambda c: c.task != "re")
LINKS = Condition("the task joint or events", lambda c: c.task in ("joint", "events"))
SPAN_MODEL = Condition("the span model", lambda c: LINKS.holds(c) or c.model.span_model != "never")
TAGS = Condition(
    "a tagger: the task ner or ed, without model.span_model=always",
    lambda c: TAGGER.holds(c) and c.model.span_model != "always",
)
FITS_SPAN_MODEL = Condition(
    "a trained model with sum fusion, the default loss, no CRF and no train.second_stage",
    lambda c: (
        (c.model.fusion, c.train.loss, c.train.second_stage) == ("sum", "cross_entropy", "none")
        and not (c.model.crf or c.model.encoder == "word_list")
    ),
)
RELATIONS = Condition("the task re", lambda c: c.task == "re")
COMPARING = Condition("the verb compare", lambda c: False)  # That verb reads these keys before any system does.

NO_OWN_FILES = Condition("neither data.dir nor data.train", lambda c: not (c.data.dir or c.data.train))
FOLDER = Condition("data.dir or data.source", lambda c: c.data.dir or (c.data.source and not c.data.train))
NO_DEV_FILE = Condition("no data.dev", lambda c: not c.data.dev)
NO_TEST_FILE = Condition("no data.test", lambda c: not (c.data.test and c.data.test_share))
VECTORS = Condition("data.vectors other than none", lambda c: c.data.vectors != "none")
READS_VECTORS = Condition(
    "a system that reads word vectors",
    lambda c: c.model.needs_vectors or c.coco.needs_vectors or c.data.vectors == "none",
)

TRAINED = Condition("a system other than word_list, which only counts", lambda c: c.model.encoder != "word_list")
WORDS = Condition("word inputs, which BERT has with model.bert_keeps_words=true", lambda c: c.model.reads_words)
BILSTM = when("model.encoder", "bilstm")
BERT = Condition("model.encoder=bert, as in the system best", lambda c: c.model.encoder == "bert")
FROZEN_BERT = Condition("model.bert_frozen=true", lambda c: c.model.bert_frozen)
UNFREEZES = Condition(
    "train.tune_encoder other than never", lambda c: c.model.bert_frozen and c.train.tune_encoder != "never"
)
TUNED_BERT = Condition(
    "model.bert_frozen=false or train.tune_encoder", lambda c: c.model.tunes_bert or UNFREEZES.holds(c)
)
EDGE = Condition("a model.edge other than none", lambda c: c.model.edge != "none")
AGGCN = when("model.edge", "aggcn")
LABEL_NAMES = Condition("model.label_names=true", lambda c: c.model.label_names)
MASK = Condition("a mask.scope other than none", lambda c: c.mask.scope != "none")
EMBEDS_FEATURES = Condition(
    "a part that embeds tags or distances",
    lambda c: (
        c.model.input_features
        or {*c.model.heads, c.model.edge, c.model.readout} & {"pos", "ner", "dglstm", "attention", "between"}
    ),
)
TREE_FEATURES = Condition(
    "the span model or model.readout=between", lambda c: SPAN_MODEL.holds(c) or c.model.readout == "between"
)
SIZED_READOUT = Condition(
    "model.readout_layers above 0 or model.readout=attention",
    lambda c: c.model.readout_layers or c.model.readout == "attention",
)
TYPE_VECTORS = Condition(
    "trained vectors for the types: model.tune_words_from above 0, or BERT",
    lambda c: c.model.tune_words_from or c.model.encoder == "bert",
)
SEQUENCE_LOSS = Condition(
    "model.heads=x, mask.scope=none and the default loss, since it scores whole sequences",
    lambda c: (c.model.heads, c.mask.scope, c.train.loss, c.train.smoothing) == (("x",), "none", "cross_entropy", 0),
)
CROSS_FITS = Condition(
    "a trained model with neither a tuned BERT nor train.second_stage",
    lambda c: TRAINED.holds(c) and not c.model.tunes_bert and c.train.second_stage == "none",
)
NO_SECOND_STAGE = Condition("train.second_stage=none", lambda c: c.train.second_stage == "none")
NO_EARLY_STOP = Condition("train.patience=0", lambda c: not c.train.patience)
OFFSET = Condition(tunes("offset").words, lambda c: tunes("offset").holds(c) or c.train.second_stage != "none")

GENERATES = Condition("coco.generators", lambda c: c.coco.generators)
