"""Every setting, with its type, range, default, help and conditions. docs/config.md is generated from these fields.

The sections are plain frozen dataclasses. Only `freeze` validates: the constructors and `dataclasses.replace` do not.
"""

# ruff: noqa: RUF009  # `setting` returns a dataclass field.

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from cfie_jax.config import conditions as has
from cfie_jax.config.coco_schema import CocoConfig as CocoConfig
from cfie_jax.config.combinations import check_combination
from cfie_jax.config.conditions import BERT, RELATIONS, TAGGER, TRAINED, WORDS, positive, when
from cfie_jax.config.fields import Condition, Distinct, Folds, Setting, Share, must, setting, settings_of
from cfie_jax.config.model_schema import Arguments as Arguments
from cfie_jax.config.model_schema import MaskConfig, ModelConfig
from cfie_jax.config.model_schema import Scheme as Scheme
from cfie_jax.config.model_schema import Scope as Scope
from cfie_jax.config.rules import RULE_REQUIREMENTS, tunes
from cfie_jax.effects import RULES
from cfie_jax.support.messages import CfieError, suggest

TaskName = Literal["ner", "ed", "re", "joint", "events", "parser"]
Hardware = Literal["auto", "cpu", "accelerator"]
Splitter = Literal["rules", "prose", "spacy"]
TagMode = Literal["lenient", "strict"]
EmptyTexts = Literal["ask", "labelled", "unlabelled"]
Metric = Literal["macro_f1", "micro_f1", "mean_f1", "accuracy"]
if TYPE_CHECKING:
    RuleName = str
    RuleOrAuto = str
else:
    RuleName = Literal[*RULES]
    RuleOrAuto = Literal["auto", *RULES]


@dataclass(frozen=True)
class DataConfig:
    source: str | None = setting(
        None,
        "`demo`, or a public corpus, downloaded if missing: `maven/official`, `maven/subset`, `atis/seq`, `atis/cfie`, "
        "`semeval2010/official`, `nyt24/casrel`, `nyt24/copyre`, `nyt24/ptrnet`, `webnlg`, `pubmed/binary`, "
        "`pubmed/ternary`, `crossre`, `scierc`, `genia`, `geneva`, `phee`",
        has.NO_OWN_FILES,
    )
    dir: str | None = setting(None, "A folder whose splits are [found by name](formats.md#splits). Replaces `source`")
    train: str | None = setting(None, "The training file. Replaces that of `dir`, and `source`")
    dev: str | None = setting(None, "The dev file. Replaces that of `dir`")
    test: str | None = setting(None, "The test file. Replaces that of `dir`")
    augment: str | None = setting(
        None, "A file of further training records. `format` and `encoding` apply, unless it plainly has others"
    )
    unlabelled: str | None = setting(None, "Raw texts to [learn from](systems.md#unlabelled-text), one a line", TRAINED)
    format: str | None = setting(None, "The [input format](formats.md#input). Detected if unset")
    encoding: str | None = setting(None, "The files' text encoding, such as `cp1251`. Detected if unset")
    labels: str | None = setting(None, "Names for integer tags: `O,B-PER,I-PER`, or a file with one per line")
    descriptions: str | None = setting(
        None,
        "A JSON object with a few words for each label, which `model.label_names` reads",
        has.LABEL_NAMES,
        requires=[has.LABEL_NAMES],
    )
    tag_mode: TagMode = setting("lenient", "A malformed run of tags is a span. `strict` drops it", has.FINDS_SPANS)
    dev_share: Annotated[float, Field(gt=0, lt=1)] = setting(
        0.1, "The share of training documents held out if there is no dev file", has.NO_DEV_FILE
    )
    trees: Annotated[str, Field(min_length=1)] = setting(
        "spacy",
        "Where [trees and tags](parser.md) come from: `spacy`; the `file`, with spaCy for any gaps; a parser that is "
        "`learnt` from spaCy's; or a trained parser's folder",
    )
    spacy_model: str = setting(
        "en_core_web_lg", "A spaCy pipeline's name or folder. A model that reads no trees takes `blank:LANGUAGE` too"
    )
    sentences: Splitter = setting(
        "rules",
        "What [splits raw text](formats.md#raw-text): our `rules`, `prose`, which ignores lines, or `spacy` alone",
    )
    vectors: str = setting(
        "spacy",
        "Word vectors: that pipeline's, `auto` (those, if it has any), a GloVe or word2vec text file, or `none`",
        has.READS_VECTORS,
    )
    train_on_dev: bool = setting(False, "Train on the dev file, less the records also in test")
    train_domains: Distinct[str] = setting((), "Train on a file per domain, such as `news-train.json`", has.FOLDER)
    dev_domains: Distinct[str] = setting((), "The dev split's domains. If unset, those of train", has.FOLDER)
    test_domains: Distinct[str] = setting((), "The test split's domains. If unset, those of train", has.FOLDER)
    folds: Annotated[NonNegativeInt, must("be 0, or 2 or more", lambda folds: folds != 1)] = setting(
        0, "Cross-validate over the training file, or the test files in folders `0`, `1` and so on"
    )
    fold: NonNegativeInt | None = setting(None, "Run only this fold. If unset, all run")
    negative_label: str = setting("auto", "The label of an unrelated pair. Empty for none", when("task", "re", "joint"))
    pairs: Literal["auto", "listed", "all"] = setting(
        "auto", "[Which pairs](relations.md#pairs) are trained on and scored: `listed` or `all`", RELATIONS
    )
    negatives: PositiveFloat = setting(
        4.0, "The most unlisted pairs drawn per listed one, once per run", RELATIONS, when("data.pairs", "all", "auto")
    )
    merge_labels: str | None = setting(None, "One relation label to replace all but the negative", requires=[RELATIONS])
    test_share: Share = setting(
        0.0,
        "The share held out if there is no test file. Above 0, rare labels are spread over the splits",
        has.NO_TEST_FILE,
    )
    empty_texts: EmptyTexts = setting(
        "ask",
        "Whether a [text without spans](formats.md#texts-without-spans) is `labelled` or `unlabelled`, if unclear",
    )
    benchmark: bool = setting(
        False, "The files are a benchmark: keep its splits, and leave labels unseen in training out of the means"
    )

    @property
    def has_own_parser(self) -> bool:
        """Whether trees come from a parser that the model carries: a learnt one, or one that `trees` names."""
        return self.trees not in ("spacy", "file")

    @property
    def is_benchmark(self) -> bool:
        """Whether the splits are published ones, which are kept and scored as the papers do."""
        # Half of GENEVA's training sample is in its dev or test file, so its splits must not be kept as they are.
        own_files = self.dir or self.train or self.dev or self.test
        return self.benchmark or (self.source not in (None, "geneva") and not own_files)


@dataclass(frozen=True)
class TrainConfig:
    epochs: PositiveInt = setting(30, "The most epochs", TRAINED)
    batch_size: PositiveInt = setting(
        32, "Sentences per step over all devices, padded to divide evenly. Fewer over 256 tokens, but for a tagger"
    )
    eval_batch_size: PositiveInt | None = setting(
        None,
        "The most rows of an inference batch. If unset, 64 on a CPU and 1,024 per accelerator. Long sentences get "
        "fewer, as do taggers with thousands of tags",
        may_change=True,
    )
    buckets: PositiveInt = setting(
        10, "The most length buckets, at most one per 16 batches of an epoch, over all members"
    )
    learning_rate: PositiveFloat = setting(1e-3, "AdamW's peak rate", TRAINED)
    word_rate_factor: PositiveFloat = setting(
        1.0, "Multiplies the rate for trained word vectors", TRAINED, WORDS, positive("model.tune_words_from")
    )
    bert_learning_rate: PositiveFloat = setting(5e-5, "The peak rate for a tuned BERT", TRAINED, BERT, has.TUNED_BERT)
    layer_decay: Annotated[float, Field(gt=0, le=1)] = setting(
        1.0, "Each layer of a tuned BERT has this share of the rate above it", TRAINED, BERT, has.TUNED_BERT
    )
    tune_encoder: Literal["never", "auto", "always"] = setting(
        "never",
        "Whether a frozen BERT is [then tuned](systems.md#best): `always`, `never`, or `auto` if that is quick",
        BERT,
        has.FROZEN_BERT,
        choices_require={name: [has.NO_SECOND_STAGE] for name in ("auto", "always")},
    )
    encoder_epochs: PositiveInt = setting(4, "The epochs of that", BERT, has.UNFREEZES)
    frozen_share: Annotated[float, Field(ge=0, lt=1)] = setting(
        0.3, "The share that the weights from before that keep, in the model's average", BERT, has.UNFREEZES
    )
    parser_epochs: PositiveInt = setting(12, "The epochs of a learnt parser", when("data.trees", "learnt"))
    teacher: str | None = setting(
        None,
        "A run or a model that [labels further sentences](systems.md#fast) to train on, or `best` to train one",
        requires=[TRAINED],
    )
    schedule: Literal["cosine", "exponential"] = setting("cosine", "A fall to 0, or `exponential` decay", TRAINED)
    decay: Annotated[float, Field(gt=0, le=1)] = setting(
        0.9, "`exponential` multiplies the rate by this after each epoch", when("train.schedule", "exponential")
    )
    warmup_steps: NonNegativeInt = setting(50, "A linear warm-up, at most a tenth of the run", TRAINED)
    weight_decay: NonNegativeFloat = setting(0.0, "AdamW's weight decay", TRAINED)
    clip: PositiveFloat = setting(5.0, "The gradient's largest global norm", TRAINED)
    joint_weight: NonNegativeFloat = setting(1.0, "The weight of Y's loss in Eq. 2", TRAINED)
    branch_weight: NonNegativeFloat = setting(1.0, "The weight of each head's own loss", TRAINED)
    smoothing: Share = setting(0.0, "Label smoothing: the target's share spread over all tags", TRAINED)
    loss: Literal["cross_entropy", "focal", "balanced_softmax"] = setting(
        "cross_entropy", "The loss: this, `focal` or `balanced_softmax`", TRAINED
    )
    focal_gamma: NonNegativeFloat = setting(2.0, "The focal loss's exponent", when("train.loss", "focal"))
    second_stage: Literal["none", "crt", "lws", "tau_norm"] = setting(
        "none", "`crt`, `lws` or `tau_norm` [re-balances](systems.md#re-balancing) the last layer after training"
    )
    patience: NonNegativeInt = setting(
        5,
        "Stop after this many epochs without a better dev score under `x_only` (`plain` with a CRF or "
        "`branch_weight=0`). 0: never",
        TRAINED,
    )
    keep: Literal["best", "last"] = setting(
        "best",
        "Keep the best epoch on dev, or the `last` if dev is too small to tell",
        TRAINED,
        choices_require={"last": [has.NO_EARLY_STOP]},
    )
    log_steps: PositiveInt = setting(50, "Steps between logs. An epoch's end also logs", TRAINED, may_change=True)
    checkpoint_steps: PositiveInt = setting(
        1000,
        "Steps between checkpoints. An epoch's end also saves. An accelerator skips one within 30 s of the last, "
        "and a tuned BERT within 5 minutes",
        TRAINED,
        may_change=True,
    )
    pooling_penalty: NonNegativeFloat = setting(
        0.0, "For relations, the loss weight of the sentence maximum's squared norm", requires=[RELATIONS]
    )
    accumulate: PositiveInt = setting(1, "Split each device's rows this many ways: same gradient, less memory", TRAINED)
    profile: bool = setting(
        False, "`--profile`: trace one log interval after the first epoch, for TensorBoard", TRAINED, may_change=True
    )
    finish: bool = setting(
        False, "`--finish`: train no further, and finish a stopped run with its best epoch", TRAINED, may_change=True
    )
    min_epoch_steps: NonNegativeInt = setting(
        0, "An epoch repeats a small corpus, up to 10 times, to have this many steps", TRAINED
    )
    cross_fit: Folds = setting(
        0,
        "[Cross-fitting](systems.md#cross-fitting): also train a member without each of this many folds",
        has.CROSS_FITS,
    )
    cross_fit_up_to: PositiveInt = setting(
        20_000, "A corpus with more training sentences gets one model", has.CROSS_FITS, positive("train.cross_fit")
    )
    start_from: str | None = setting(
        None,
        "A run, a model or an export to [go on from](systems.md#going-on-from-a-model)",
        requires=[TRAINED, Condition("data.folds=0", lambda c: not c.data.folds)],
    )
    replay: bool = setting(
        True,
        "Keep that model's labels: replay its run's records, and add its predictions of labels that the data lacks",
        Condition("train.start_from", lambda c: c.train.start_from),
    )


@dataclass(frozen=True)
class RulesConfig:
    rule: RuleOrAuto = setting(
        "auto", "The model's [rule](#rules). `auto` is the best in tuning", choices_require=RULE_REQUIREMENTS
    )
    tried: Distinct[RuleName] = setting(
        (), "The other rules to tune and report. If unset, all", choices_require=RULE_REQUIREMENTS
    )
    metric: Metric = setting(
        "macro_f1",
        "What tuning and early stopping maximise. Or `micro_f1`, their mean `mean_f1`, or for relations `accuracy`",
        choices_require={"accuracy": [RELATIONS]},
    )
    confidence: Share = setting(0.9, "How surely a rule or value must beat the default. 0 takes the best")
    alpha: float = setting(1.2, "The default `alpha`", tunes("alpha"))
    alphas: Distinct[float] = setting(
        (0.6, 0.9, 1.0, 1.2, 1.5, 2.0, 3.0), "The values tried on dev. Empty leaves `alpha` untuned", tunes("alpha")
    )
    s_shares: Distinct[float] = setting((0.25, 0.5, 0.7, 0.85), "The same for `s_share`", tunes("s_share"))
    taus: Distinct[float] = setting((0.0, 0.25, 0.5, 1.0), "The same for `tau`", tunes("tau"))
    offsets: Distinct[float] = setting(
        (-6.0, -5.0, -4.0, -3.0, -2.0, -1.0, -0.5, 0.0, 0.5, 1.0, 2.0, 3.0, 4.0, 6.0, 8.0),
        "The same for the offset",
        has.OFFSET,
    )


@dataclass(frozen=True)
class ScoreConfig:
    few: NonNegativeInt | None = setting(20, "Labels up to this training count are Few")
    many: PositiveInt | None = setting(
        200,
        "Labels from this count are Many. `none` for both, as in `ner`, `ed` and `re`, cuts the range of counts in "
        "three, on a log scale",
    )
    count: Literal["mentions", "tokens"] = setting("mentions", "Count mentions, or `tokens` as the paper does")
    pooled: bool = setting(False, "Also report the authors' [pooled scorer](results.md#scoring)", requires=[TAGGER])
    test: bool = setting(True, "False leaves test unscored while you tune", may_change=True)
    sample: NonNegativeInt = setting(
        0,
        "For a costly mask, tune and score on this many records of dev and of test. The result is marked. 0 takes all",
    )


@dataclass(frozen=True)
class CompareConfig:
    systems: Distinct[str] = setting((), "What [`compare`](systems.md#compare) runs", has.COMPARING, may_change=True)
    seeds: PositiveInt = setting(3, "Runs per system, counting up from `seed`", has.COMPARING, may_change=True)


@dataclass(frozen=True)
class Config:
    task: TaskName = setting(
        "ner",
        "Entities, triggers (`ed`), relations of given spans (`re`), entities with relations (`joint`), `events`, or "
        "a `parser`",
    )
    seed: Annotated[int, Field(ge=0, lt=2**31)] = setting(0, "Decides initial weights, batches and dropout, not splits")
    hardware: Hardware = setting(
        "auto",
        "Whose [options](architecture.md#hardware) compute the model, also in predictions: `cpu` or `accelerator`. "
        "`auto` follows the device, which `JAX_PLATFORMS` chooses",
    )
    data: DataConfig = DataConfig()
    model: ModelConfig = ModelConfig()
    mask: MaskConfig = MaskConfig()
    train: TrainConfig = TrainConfig()
    rules: RulesConfig = RulesConfig()
    score: ScoreConfig = ScoreConfig()
    compare: CompareConfig = CompareConfig()
    coco: CocoConfig = CocoConfig()


KEYS = {declared.key: declared for declared in settings_of(Config)}
"""Every setting, by dotted key."""

MAY_CHANGE_ON_RESUME = tuple(key for key in KEYS if KEYS[key].may_change)
"""The keys that may change while a run goes on in its workdir."""


def find_setting(key: str) -> Setting:
    """Returns the setting with this dotted key, or raises CfieError with the nearest key."""
    if key not in KEYS:
        elsewhere = [known for known in KEYS if known.rpartition(".")[2] == key.rpartition(".")[2]]
        hint = f"Did you mean {elsewhere[0]}?" if elsewhere else suggest(key, KEYS)
        raise CfieError(f"There is no config key {key}. {hint}")
    return KEYS[key]


def flatten(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Returns nested settings as one dict with dotted keys."""
    flat: dict[str, Any] = {}
    for name, value in values.items():
        flat |= flatten(value, f"{prefix}{name}.") if isinstance(value, Mapping) else {prefix + name: value}
    return flat


def freeze(values: Mapping[str, Any], runnable: bool = True) -> Config:
    """Returns nested or dotted values as a Config, checked one by one, and also together if `runnable`."""
    sections: dict[str, dict[str, Any]] = {"": {}}
    for key, value in flatten(values).items():
        section, _, name = key.rpartition(".")
        sections.setdefault(section, {})[name] = find_setting(key).validate(value)
    config = Config(**sections.pop(""))
    config = replace(config, **{name: replace(getattr(config, name), **given) for name, given in sections.items()})
    if runnable:
        for declared in KEYS.values():
            declared.check_requirements(config)
        check_combination(config)
    return config
