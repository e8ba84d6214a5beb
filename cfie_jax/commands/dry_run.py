"""What training does with a corpus before its first step, without a parser or anything pretrained."""

from cfie_jax.config.schema import Config
from cfie_jax.corpus.splits.loading import load_splits
from cfie_jax.corpus.splits.recurring import with_own_sentences
from cfie_jax.syntax.annotate import with_tokens
from cfie_jax.tasks import learn_vocabulary, task_of


def dry_run(config: Config) -> None:
    """Raises the error that training would raise over the config's data."""
    loaded = load_splits(config).items()
    splits = {name: with_tokens(records, config, name, False, name != "train") for name, records in loaded}
    splits = splits if config.data.is_benchmark else with_own_sentences(splits)
    task = task_of(config, learn_vocabulary(splits["train"], config))
    task.training_set(splits.pop("train"))
    for records in splits.values():
        task.inputs(records)
        task.scorer(records)
