"""The checks that relate several keys. What a single key's value requires is declared on its field."""

import math
from typing import TYPE_CHECKING

from cfie_jax.config.conditions import FITS_SPAN_MODEL, LINKS
from cfie_jax.support.messages import CfieError

if TYPE_CHECKING:
    from cfie_jax.config.schema import Config


def check_combination(config: "Config") -> None:
    """Raises CfieError, with the reason, if the settings contradict each other."""
    data, model, mask, train, score = config.data, config.model, config.mask, config.train, config.score
    one_linear_head = (model.heads, model.fusion) == (("x",), "sum")
    one_linear_head &= not (model.crf or model.label_names or model.label_parts)
    masks_only_context = mask.scope in ("parent", "one_hop", "two_hop")
    context_reaches_x = model.edge in ("dglstm", "lstm", "gcn", "aggcn") or (
        model.encoder in ("bilstm", "bert") and mask.site == "input"
    )
    aggcn_parts = (model.aggcn_heads, *(model.aggcn_sublayers or [0]))
    others = (model.input_features, model.label_names, data.unlabelled, data.folds, train.start_from, train.teacher)
    fits_parser = (data.trees, model.edge, model.heads, train.tune_encoder) == ("file", "none", ("x",), "never")
    refusals = [
        (
            config.task == "parser" and (any(others) or train.cross_fit or not fits_parser),
            "The task parser trains one model on its files' trees, from words alone. Start from the config parser, "
            "and change only its data, its inputs, its encoder and its training.",
        ),
        (
            LINKS.holds(config) and not FITS_SPAN_MODEL.holds(config),
            f"The task {config.task} needs {FITS_SPAN_MODEL.words}.",
        ),
        (
            masks_only_context and not context_reaches_x,
            f"mask.scope={mask.scope} masks other words only, and with model.edge={model.edge}, model.encoder="
            f"{model.encoder} and mask.site={mask.site} they cannot reach a word's X. Choose an edge, "
            "an encoder with mask.site=input, or mask.scope=token or none.",
        ),
        (
            config.coco.needs_vectors and data.vectors == "none",
            "semco, sem_ba and coco.nearest compare word vectors, and data.vectors is none.",
        ),
        (
            config.task == "re" and config.coco.rarity > 2,
            "coco.rarity must be at most 2. At 1, every label is drawn equally often.",
        ),
        (
            model.edge == "aggcn" and any(count < 1 or model.edge_size % count for count in aggcn_parts),
            "model.aggcn_heads and each of model.aggcn_sublayers must divide model.edge_size.",
        ),
        (
            data.fold is not None and data.fold >= data.folds,
            f"data.fold counts from 0, and data.folds is {data.folds}.",
        ),
        (
            not set(mask.features) <= set(model.heads),
            f"mask.features is {list(mask.features)}, but model.heads has only {list(model.heads)}.",
        ),
        (
            train.second_stage != "none" and not one_linear_head,
            "train.second_stage changes one linear layer, so it needs model.heads=x, sum fusion, no CRF and no "
            "label names or parts.",
        ),
        (
            model.encoder == "word_list" and not (one_linear_head and model.edge == "none"),
            "model.encoder=word_list counts words and has no other parts. Choose it with the variant word_list.",
        ),
        (
            model.is_blind(data.vectors != "none"),
            "With data.vectors=none and model.tune_words_from=0, no word has a vector. Change either.",
        ),
        ((score.few or 0) >= (score.many or math.inf), "score.few must be below score.many."),
        (data.dev_share + data.test_share >= 1, "data.dev_share and data.test_share must add up to less than 1."),
        (
            not (train.branch_weight or train.joint_weight),
            "With train.joint_weight and train.branch_weight both 0, there is no loss.",
        ),
    ]
    for refused, reason in refusals:
        if refused:
            raise CfieError(reason)
