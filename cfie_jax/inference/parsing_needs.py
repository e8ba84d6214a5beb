"""Whether a model reads what the parser gives. If not, text is only split into words and sentences."""

from collections.abc import Iterable

from cfie_jax.corpus.records import COLUMNS
from cfie_jax.effects import RULES
from cfie_jax.inference.model import Model


def reads_parses(model: Model, rules: Iterable[str]) -> bool:
    """Returns whether any of these rules' predictions depend on a tree, POS tags or entity tags."""
    config = model.config.model
    masks_by_tree = model.config.mask.scope not in ("none", "token", "context", "null")
    return (
        model.vocabulary.shapes is not None
        or config.edge not in ("none", "lstm", "mlp")
        or not {"pos", "ner"}.isdisjoint((*config.heads, *config.input_features))
        or config.arguments == "typed"  # An argument without a type takes the parser's.
        or config.prune is not None
        or config.readout == "between"
        or (masks_by_tree and any(RULES[rule].needs_counterfactual for rule in rules))
    )


def needed_columns(model: Model) -> list[str]:
    """Returns the columns that an export's pipeline must fill for all the model's rules to work on raw text."""
    config = model.config
    if config.task == "re":  # The tags find its arguments.
        return list(COLUMNS)
    if not reads_parses(model, model.rules):
        return []
    reads_entities = "ner" in (*config.model.heads, *config.model.input_features)
    return [column for column in COLUMNS if column != "entity_tags" or reads_entities]
