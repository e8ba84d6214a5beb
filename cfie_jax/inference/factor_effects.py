"""The average effect of each factor on a relation's gold label: the paper's Table 9."""

from collections.abc import Sequence

import numpy as np

from cfie_jax.causal.paired import FACTORS
from cfie_jax.corpus.records import Record
from cfie_jax.evaluation.metrics import warn_of_unseen_labels
from cfie_jax.inference.predictor import Predictor
from cfie_jax.model.trained import Model
from cfie_jax.support.messages import CfieError


def factor_effects(model: Model, records: Sequence[Record]) -> dict[str, dict[str, float]]:
    """Returns the mean fall in the gold label's probability and logit with each factor masked.

    The mean is over the pairs whose label the model knows. A factor that the model has no node for is left out.
    """
    predictor, scorer = Predictor(model), model.task.scorer(records)
    warn_of_unseen_labels(scorer, model.config, "The input")
    gold = scorer.gold
    gold = gold[(gold[:, 1] - gold[:, 0] == 1) & (gold[:, 2] < len(model.tags.labels))]
    if not len(gold):
        raise CfieError("No pair has a label that the model knows, other than the negative one.")
    sentences = predictor.encode(records)
    logits = np.empty((len(sentences.lengths), 1 + len(FACTORS), model.tags.size), np.float32)
    for block in predictor.blocks(sentences, ["y", "y_without"]):
        logits[block.positions] = np.hstack([block.logits.y, block.logits.y_without]).reshape(-1, *logits.shape[1:])
    gold_logits = logits[gold[:, 0], :, 1 + gold[:, 2]]
    totals = np.logaddexp.reduce(logits[gold[:, 0], :, int(model.tags.scheme == "closed") :], axis=-1)
    heads = {name.upper() for name in model.config.model.heads} | {"Context", "DepEdges"}
    heads |= {"TAGS"} if {"POS", "NER"} <= heads else set()
    measures = {"probability": np.exp(gold_logits - totals), "logit": gold_logits}
    return {
        factor: {name: float((values[:, 0] - values[:, column]).mean()) for name, values in measures.items()}
        for column, factor in enumerate(FACTORS, 1)
        if factor in heads
    }
