"""Which of the parser's columns a model reads. Text for a model that reads none is only split into words."""

from collections.abc import Iterable

from cfie_jax.config.rules import rule_names
from cfie_jax.config.schema import Config
from cfie_jax.effects import RULES

Needs = frozenset[str]
"""Among `heads`, `pos` and `entity_tags`, as a Record calls them. `deprels` come with the heads."""
EVERYTHING: Needs = frozenset({"heads", "pos", "entity_tags"})


def columns_read(config: Config, is_span_model: bool, rules: Iterable[str] | None = None) -> Needs:
    """Returns the columns that the predictions of these rules depend on: by default, of all the config's rules."""
    model, names = config.model, rule_names(config) if rules is None else rules
    inputs = {*model.heads, *model.input_features}
    tags = {column for name, column in (("pos", "pos"), ("ner", "entity_tags")) if name in inputs}
    if model.arguments == "typed" and config.data.trees != "file":  # An argument without a type takes the parser's.
        tags.add("entity_tags")
    masks_by_tree = config.mask.scope not in ("none", "token", "context", "null")
    reads_tree = (
        (model.tree_features and (is_span_model or model.readout == "between"))
        or model.edge not in ("none", "lstm", "mlp")
        or model.prune is not None
        or (masks_by_tree and any(RULES[name].needs_counterfactual for name in names))
    )
    return frozenset(tags | ({"heads"} if reads_tree else set()))
