"""What a run folder tells about the texts that its model was trained on. A model folder alone tells nothing."""

import contextlib
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from cfie_jax.batching.pairing import Pairing
from cfie_jax.config.loading import resolve
from cfie_jax.config.schema import TaskName
from cfie_jax.corpus.readers import read_stored
from cfie_jax.corpus.records import Record
from cfie_jax.corpus.splits.loading import split_corpus
from cfie_jax.experiment.identity import data_hashes
from cfie_jax.support.files import PathLike, absolute, read_versioned
from cfie_jax.support.messages import CfieError, silence
from cfie_jax.support.ownership import LEARNT_FROM, RUN_FORMAT


@dataclass(frozen=True)
class TrainingTexts:
    texts: Sequence[str] | None
    """None if they cannot be found."""
    out_of_fold: Sequence[Record] = ()
    """Each training record, as predicted by a member of the model that did not train on it."""
    held_out: Sequence[str] = ()
    """The texts of dev and test. They are annotated too, and training would leave them out."""

    @classmethod
    def of(cls, model: PathLike, task: TaskName) -> "TrainingTexts":
        """Reads the records that the run kept. An earlier release kept none, so its files are read, if unchanged."""
        run = absolute(model)
        run = run.parent if run.name == "model" and not (run / "model").exists() else run
        files = [
            *(f"{LEARNT_FROM}/{name}.jsonl.gz" for name in ("train", "dev", "test")),
            "predictions/out_of_fold.jsonl",
        ]
        kept, dev, test, out_of_fold = (
            read_stored(run / name, task) if (run / name).exists() else [] for name in files
        )
        if kept or out_of_fold:
            return cls([record.text for record in kept or out_of_fold], out_of_fold, [each.text for each in dev + test])
        if (path := run / "config.json").exists():
            with silence(), contextlib.suppress(CfieError):
                hashes, corpus = read_versioned(path, RUN_FORMAT).get("data", {}), split_corpus(resolve(str(path)))
                if data_hashes({"train": corpus.hashed["train"]}).items() <= hashes.items():
                    return cls([record.text for record in corpus.splits["train"]])
        return cls(None)

    def predictions_for(self, records: Sequence[Record], pairing: Pairing | None) -> list[Record | None]:
        """Returns each record's out-of-fold prediction, if it has one. Its labels and its id may have changed."""
        stored = {_question(record, pairing): record for record in self.out_of_fold}
        return [stored.get(_question(record, pairing)) for record in records]


def _question(record: Record, pairing: Pairing | None) -> Hashable:
    """Returns all that a model is given: the text, and for relations the spans and any listed pairs."""
    if pairing is None:
        return record.text
    spans = [(span.start, span.end, span.label) for span in record.spans]
    pairs = () if pairing.all_pairs else (tuple(spans[index] for index in link.args) for link in record.relations)
    return record.text, frozenset(spans), frozenset(pairs)
