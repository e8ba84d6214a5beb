"""Which texts a model was trained on, and which were held out from it, as salted hashes."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from etils import epath

from cfie_jax.corpus.records import Record, is_generated
from cfie_jax.corpus.splits.overlap import PASSAGE_END, source_texts, text_key
from cfie_jax.corpus.splits.recurring import only_sentences, sentence_texts, without_punctuation
from cfie_jax.support.environment import cache_folder
from cfie_jax.support.files import PathLike, read_versioned
from cfie_jax.support.messages import CfieError
from cfie_jax.support.ownership import LEARNT_FROM

FORMAT = 1
FILE = f"{LEARNT_FROM}/texts.json"
TRAINED, DEV, TEST = 0, -1, -2
"""A text's role. A number above 0 is its fold: every member was trained on it but the one of that number."""
HELD_OUT = {"dev": DEV, "test": TEST}


@dataclass(frozen=True)
class SeenTexts:
    """The roles of texts in a run, and in the runs that it started from.

    A text's passages have roles too, so that a document is known again after an edit, or when it is cut differently.
    So have the sentences of records with tokens, which decide what may be scored.
    """

    salt: str = ""
    roles: Mapping[str, int] = field(default_factory=dict)
    complete: bool = True
    """False if the model may have been trained on further texts, which nothing records."""

    def role(self, *texts: str) -> int | None:
        """Returns the role of a text, or of a document's texts: the one that at least half of it has, if any."""
        sizes: Counter[int | None] = Counter()
        for text in texts:
            for part in [text] if self._key(text) in self.roles else passages(text):
                sizes[self.roles.get(self._key(part))] += len(part)
        folds = [role for role in sizes if role is not None and role >= TRAINED]
        if folds and 2 * sum(sizes[fold] for fold in folds) >= sizes.total():
            return folds[0] if len(folds) == 1 else TRAINED
        return next((role for role in (TEST, DEV) if role in sizes and 2 * sizes[role] >= sizes.total()), None)

    def was_trained_on(self, *texts: str) -> bool:
        return (role := self.role(*texts)) is not None and role >= TRAINED

    def fold(self, text: str, dealt: int, folds: int) -> int:
        """Returns the member that may predict a training text, or 0 for none. A new text keeps the `dealt` one."""
        role = self.role(text) if self.complete else TRAINED
        return dealt if role is None or role < TRAINED else role if role <= folds else TRAINED

    def unseen(self, records: Sequence[Record], roles: Iterable[int]) -> list[Record]:
        """Returns the records, each of which has one of the `roles`, with only the sentences that may be scored.

        Those are the ones that the member which predicts them was not trained on. Dev also loses those of test.
        """

        def is_unseen(text: str, own: int) -> bool:
            found = (self.roles.get(key, own) for key in (self._key(text), self._sentence_key(text)))
            return all(role in (own, DEV) or (role == TEST and own != DEV) for role in found)

        return [
            only_sentences(record, [is_unseen(text, role) for text in sentence_texts(record)])
            for record, role in zip(records, roles, strict=False)
        ]

    def with_run(
        self, splits: Mapping[str, Sequence[Record]], folds: Sequence[int] = (), members: int = 1
    ) -> "SeenTexts":
        """Returns these texts and those of a further run. With cross-fitting, `folds` has each training record's."""
        roles = {key: role if role < members else TRAINED for key, role in self.roles.items()}

        def add(keys: Iterable[str], role: int) -> None:
            for key in keys:
                if (earlier := roles.get(key, DEV)) < TRAINED:
                    roles[key] = role
                elif role not in (earlier, DEV, TEST):
                    roles[key] = TRAINED

        held = {role: [each.text for each in splits.get(name, ())] for name, role in HELD_OUT.items()}
        for role, texts in held.items():
            add((self._key(part) for text in texts for part in (text, *passages(text))), role)
            add(self._sentence_keys(splits.get("dev" if role == DEV else "test", ())), role)
        whole = {self._key(text) for texts in held.values() for text in texts}  # "Thanks." stays where it was.
        train = splits.get("train", ())
        for record, fold in zip(train, folds or [TRAINED] * len(train), strict=True):
            add({self._key(record.text), *(set(map(self._key, passages(record.text))) - whole)}, fold)
            add(self._sentence_keys([record]), fold)
        annotated = {self._key(record.text) for record in train if not is_generated(record)}
        add({self._key(text) for record in train for text in source_texts(record)} - annotated, TRAINED)
        return replace(self, roles=roles)

    def _sentence_keys(self, records: Iterable[Record]) -> set[str]:
        return {self._sentence_key(text) for record in records for text in sentence_texts(record)}

    def _sentence_key(self, text: str) -> str:
        return self._key("\0" + without_punctuation(text))

    def _key(self, text: str) -> str:
        content = text_key(text).encode("utf-8", "surrogatepass")
        return hashlib.blake2b(content, digest_size=8, key=self.salt.encode()).hexdigest()


def sentences_lost(whole: Iterable[Record], parts: Iterable[Record]) -> int:
    return sum(len(each.sentences()) for each in whole) - sum(len(each.sentences()) for each in parts)


def read_seen(path: PathLike) -> SeenTexts:
    stored = read_versioned(path, FORMAT)
    try:
        return SeenTexts(str(stored["salt"]), dict(stored["roles"]), bool(stored["complete"]))
    except (KeyError, TypeError, ValueError) as error:
        raise CfieError(f"{path} is damaged ({type(error).__name__}: {error}). Put back a whole copy.") from error


def seen_file(run: epath.Path, weights_sha256: str) -> str | None:
    """Returns the file of a model's hashes: its run's, or for a copy or an export, the one noted in `CFIE_CACHE`."""
    return next((str(each) for each in (run / FILE, cached_file(weights_sha256)) if each.exists()), None)


def cached_file(weights_sha256: str) -> Path:
    return cache_folder() / LEARNT_FROM / f"{weights_sha256[:32]}.json"


def passages(text: str) -> list[str]:
    return [part for part in PASSAGE_END.split(text) if part.strip()]
