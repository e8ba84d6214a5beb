"""The standard variants of every task but re: the systems of the CFIE paper, ours, and sets to compare.

A variant changes a config in place. It keeps the corpus and, unless it says otherwise, the training recipe.
"""

from collections.abc import Callable
from typing import Any

from ml_collections import ConfigDict

from cfie_jax.effects import RULES

Variant = Callable[[ConfigDict], None]


def changing(*earlier: Variant, **sections: dict[str, Any]) -> Variant:
    """Returns a variant that applies the earlier ones, and then sets these keys of these sections."""

    def apply(config: ConfigDict) -> None:
        for variant in earlier:
            variant(config)
        for section, values in sections.items():
            config[section].update(values)

    return apply


def comparing(*systems: str, seeds: int = 1) -> Variant:
    """Returns a variant that names the systems for `cfie compare`."""
    return changing(compare={"systems": systems, "seeds": seeds})


def rule_variants(task: str) -> dict[str, Variant]:
    """Returns a variant that selects each of the task's rules. It has the rule's name unless the table renames it."""
    rules = {name: rule.variants.get(task) for name, rule in RULES.items() if task in rule.tasks}
    by_variant = {name: name for name, renamed in rules.items() if not renamed}
    by_variant |= {renamed: name for name, renamed in rules.items() if renamed}
    return {variant: changing(rules={"rule": name}) for variant, name in by_variant.items()}


def rebalancing_variants(baseline: Variant) -> dict[str, Variant]:
    """Returns the methods that re-balance rare labels, each applied to a task's baseline."""
    return {
        "focal": changing(baseline, train={"loss": "focal"}),
        "balanced_softmax": changing(baseline, train={"loss": "balanced_softmax"}),
        "crt": changing(baseline, train={"second_stage": "crt"}),
        "tau_norm": changing(baseline, train={"second_stage": "tau_norm"}),
        "lws": changing(baseline, train={"second_stage": "lws"}),
        "logit_adjusted": changing(baseline, rules={"rule": "logit_adjusted"}),
    }


_BY_RULE = rule_variants("ner")
# Every baseline gets the offset on O that CFIE gets.
_one_loss = changing(train={"branch_weight": 0.0}, mask={"scope": "none"}, rules={"rule": "offset_only"})
_one_head = changing(_one_loss, model={"edge": "none", "heads": ("x",)})
_bilstm = changing(_one_head, model={"encoder": "bilstm"})
# A GCN averages a word with its neighbours, so a tagger needs the S head to know which word it is on.
_gcn = changing(model={"edge": "gcn", "heads": ("x", "s")})
_tuned_bert = changing(
    model={"encoder": "bert", "hidden_dropout": 0.1},
    train={"epochs": 5, "learning_rate": 3e-3, "schedule": "cosine", "weight_decay": 0.01, "clip": 1.0},
)
_frozen = changing(
    model={"encoder": "bert", "bert_frozen": True, "bert_layers": (-5, -4, -3, -2), "bert_keeps_words": True},
    train={"tune_encoder": "never"},
)
_best_for_events = changing(
    _frozen,
    model={
        "bert": "google-bert/bert-base-uncased",
        "char_size": 0,
        "vector_scale": 2.5,
        "tune_words_from": 0,
        "edge": "mlp",
        "edge_size": 512,
        "input_dropout": 0.3,
        "hidden_dropout": 0.4,
        "heads": ("x", "s"),
        "label_names": True,
    },
    train={
        "epochs": 7,
        "learning_rate": 1e-3,
        "cross_fit": 3,
        "schedule": "cosine",
        "patience": 0,
        "buckets": 4,
        "joint_weight": 0.0,
        "smoothing": 0.01,
        "tune_encoder": "auto",
    },
    mask={"scope": "none"},
    rules={
        "tried": ("x_only", "x_and_s", "tail"),
        "metric": "mean_f1",
        "taus": (0.0, 0.5, 1.0, 1.5),
        "s_shares": (0.0, 0.3, 0.5, 0.7),
        "offsets": (-3.0, -2.0, -1.0, -0.5, 0.0, 0.5, 1.0, 2.0, 3.0, 4.0),
    },
)
_best_for_entities = changing(
    _best_for_events,
    model={
        "bert": "FacebookAI/roberta-base",
        "edge": "lstm",
        "edge_input_size": 256,
        "edge_size": 128,
        "hidden_dropout": 0.3,
        "label_parts": True,
    },
    train={"epochs": 12, "learning_rate": 3e-3, "joint_weight": 1.0, "keep": "last"},
    rules={
        "tried": ("plain", "x_only", "x_and_s", "tail", "logit_adjusted"),
        "offsets": (-5.0, -4.0, -3.0, -2.0, -1.0, -0.5, 0.0, 0.5, 1.0, 2.0, 3.0, 4.0),
    },
)


def best(config: ConfigDict) -> None:
    """Applies our recipe for rare labels. Triggers are mostly single words; entities need context and case."""
    (_best_for_events if config.task == "ed" else _best_for_entities)(config)


_STUDENT = {"teacher": "best", "tune_encoder": "never", "cross_fit": 0, "epochs": 4, "keep": "last"}
_fast_for_triggers = changing(
    model={"encoder": "words", "tune_words_from": 2, "edge": "lstm", "edge_size": 128, "hidden_dropout": 0.2},
    train=_STUDENT | {"learning_rate": 3e-3, "joint_weight": 1.0},
)
small_encoder = changing(
    model={"bert": "sentence-transformers/all-MiniLM-L6-v2", "bert_frozen": False, "bert_layers": (-1,)},
    train=_STUDENT
    | {"epochs": 2, "bert_learning_rate": 2e-4, "learning_rate": 2e-3, "weight_decay": 0.01, "clip": 1.0},
)
_fast_for_entities = changing(
    small_encoder, model={"char_size": 32, "char_hidden_size": 64, "hidden_dropout": 0.1, "input_dropout": 0.2}
)


def _student(config: ConfigDict) -> None:
    """Makes `best` small. Triggers need no encoder. Entities get one that ignores case, which the characters see."""
    (_fast_for_triggers if config.task == "ed" else _fast_for_entities)(config)


SYSTEMS = {
    "word_list": changing(_one_head, model={"encoder": "word_list"}),
    "bilstm": _bilstm,
    "bilstm_crf": changing(_bilstm, model={"crf": True}),
    "cgcn": changing(_bilstm, _gcn, model={"edge_layers": 2}),
    "dglstm": _one_loss,
    **rebalancing_variants(_bilstm),
    "tde": changing(_BY_RULE["tde"], model={"encoder": "bilstm", "edge": "none"}, mask={"scope": "none"}),
    "x_only": _BY_RULE["x_only"],
    "cfie": _BY_RULE["cfie"],
    "paper": changing(model={"encoder": "bilstm"}, mask={"scope": "one_hop", "site": "input"}),
    "bert": changing(_one_head, _tuned_bert),
    "roberta": changing(_one_head, _tuned_bert, model={"bert": "FacebookAI/roberta-base"}),
    "bert_gcn": changing(_one_head, _tuned_bert, _gcn, model={"edge_size": 768}),
    "cfie_bert": changing(_tuned_bert, _BY_RULE["cfie"]),
    "frozen": _frozen,
    "best": best,
    "fast": changing(best, _student),
}

_SCOPES = ("parent", "one_hop", "token", "token_and_one_hop")
_BASELINES = "bilstm word_list bilstm_crf cgcn dglstm focal balanced_softmax crt tau_norm lws logit_adjusted tde"

COMPARISONS = {
    "table": comparing(*_BASELINES.split(), "x_only", "cfie", "frozen", "best", seeds=3),
    "bert_table": comparing(
        "bert",
        "roberta",
        "bert_gcn",
        "cfie_bert x_only",
        "cfie_bert",
        "cfie_bert x_only score.sample=500",
        "cfie_bert mask.scope=one_hop mask.site=input score.sample=500",
    ),
    "syntax": comparing(
        "CFIE: cfie",
        "No syntax in training: cfie paper model.edge=none",
        "No syntax in the counterfactual: cfie mask.scope=null",
        "No syntax: tde",
    ),
    "scopes": comparing(
        *(f"dglstm, {scope}: cfie mask.scope={scope}" for scope in _SCOPES),
        *(f"gcn, {scope}: cfie model.encoder=bilstm model.edge=gcn mask.scope={scope}" for scope in _SCOPES),
    ),
    "interventions": comparing(
        "X: cfie model.heads=x,s,pos,ner",
        "X and NER: cfie model.heads=x,s,pos,ner mask.features=ner",
        "X and POS: cfie model.heads=x,s,pos,ner mask.features=pos",
        "X, NER and POS: cfie model.heads=x,s,pos,ner mask.features=ner,pos",
    ),
    "heads": comparing(
        "All heads: cfie model.heads=x,s,pos,ner",
        "No NER: cfie model.heads=x,s,pos",
        "No POS: cfie model.heads=x,s,ner",
        "No NER or POS: cfie model.heads=x,s",
    ),
    "alphas": comparing(
        *(
            f"alpha {alpha}: cfie rules.alpha={alpha} rules.alphas="
            for alpha in (1, 0, 0.3, 0.6, 0.9, 1.2, 1.5, 1.8, 2.4)
        )
    ),
}

LEARNT_TREES = {"learnt_trees": changing(data={"trees": "learnt"})}
TAGGING = SYSTEMS | COMPARISONS | LEARNT_TREES
PARSING = {"roberta": changing(_tuned_bert, model={"bert": "FacebookAI/roberta-base"})}

_FOR_TAGGERS = ("word_list", "bilstm_crf", "focal", "balanced_softmax", "crt", "tau_norm", "lws")
LINKING = {name: variant for name, variant in TAGGING.items() if name not in _FOR_TAGGERS} | {
    "table": comparing(*(name for name in _BASELINES.split() if name not in _FOR_TAGGERS), "cfie", "best", seeds=3)
}
"""The standard variants of the tasks joint and events: those that fit the span model."""


def for_own_files(config: ConfigDict) -> ConfigDict:
    """Returns the config, changed to suit a corpus of unknown size, language and skew."""
    config.data.update(test_share=0.1, vectors="auto")
    config.score.update(few=None, many=None)
    config.train.min_epoch_steps = 40
    config.model.recase = True
    return config


def _best_with_counterfactual(config: ConfigDict) -> None:
    """Applies `best`, and adds a cheap counterfactual to the rules, since an unknown corpus may favour one."""
    best(config)
    config.mask.scope = "token"  # It needs no parser.
    _without_trees(config)
    config.rules.tried = tuple(dict.fromkeys(["plain", "offset_only", *config.rules.tried, "cfie"]))
    _span_model_if_needed(config)


def _without_trees(config: ConfigDict) -> None:
    """Beside an encoder, trees add nothing to the span model on most corpora, and parsing takes most of the time."""
    config.model.tree_features = False


def _span_model_if_needed(config: ConfigDict) -> None:
    if config.task in ("ner", "ed"):
        config.model.span_model = "auto"


LIGHT = changing(train={"cross_fit": 3, "cross_fit_up_to": 1000})
"""Without a frozen encoder each member is a whole model, so only a small corpus is cross-fitted."""
OWN_FILES = {
    "best": _best_with_counterfactual,
    "fast": changing(best, _student, _span_model_if_needed, _without_trees),
    "light": changing(LIGHT, _span_model_if_needed),
}
"""The variants that the configs `ner`, `ed`, `joint` and `events` add to the standard ones."""
RECIPES = ("best", "light", *SYSTEMS)
