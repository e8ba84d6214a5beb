"""A trained parser for whole records, as training, scoring and explaining need them. A stream parses in its step."""

import dataclasses
from collections.abc import Sequence
from functools import cached_property
from operator import attrgetter

from cfie_jax.batching.encoding import as_sentences
from cfie_jax.config.schema import Config
from cfie_jax.corpus.records import GRAPH, Record
from cfie_jax.effects import Rule
from cfie_jax.inference.engine import Engine
from cfie_jax.inference.parses import with_parses
from cfie_jax.inference.reading import in_chunks
from cfie_jax.model.trained import Model
from cfie_jax.storage.model_folder import load_model
from cfie_jax.support.messages import CfieError
from cfie_jax.syntax.spelling import Split


@dataclasses.dataclass(frozen=True)
class RecordParser:
    model: Model
    split: Split | None = None
    """What recases sentences in capitals, if the model that reads the trees does so."""

    @classmethod
    def of(cls, reader: Model) -> "RecordParser | None":
        """Returns the parser that a model carries, as it works within that model's step."""
        return cls(reader.parser, reader.task.recasing) if reader.parser else None

    @property
    def name(self) -> str:
        return self.model.parser_name

    def __call__(self, records: Sequence[Record]) -> list[Record]:
        """Parses the records that have tokens and no tree."""
        lacking = [at for at, record in enumerate(records) if record.tokens and record.heads is None]
        chunks = in_chunks((records[at] for at in lacking), self.engine.capacity)
        encoded = ((chunk, as_sentences(chunk, self.model.vocabulary, None, self.split)) for chunk in chunks)
        parsed = (
            record
            for chunk, _, parses in self.engine.predict(encoded, Rule("plain"), with_runners_up=False)
            if parses
            for record in with_parses(chunk, parses, self.model, self.name)
        )
        found = dict(zip(lacking, parsed, strict=True))
        return [found.get(at, record) for at, record in enumerate(records)]

    @cached_property
    def engine(self) -> Engine:
        return Engine(self.model)


def open_parser(config: Config, key: str, finding: str) -> Model:
    """Returns the parser that this key names, which must have been taught `heads` or a graph."""
    path = attrgetter(key)(config)
    try:
        parser = load_model(path)
    except CfieError as error:
        raise CfieError(
            f"{key}{' is not spacy, file or learnt, and' if key == 'data.trees' else ':'} {error}"
        ) from error
    if finding not in parser.vocabulary.parses:
        wanted = "graphs" if finding == GRAPH else "trees"
        raise CfieError(f"{key} is {path}, which finds no {wanted}. Train the config parser on files that have them.")
    return parser
