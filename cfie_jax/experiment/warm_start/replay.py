"""The splits of a run that starts from a trained model.

None holds out a text that the model was trained on, and the earlier run's records are replayed beside the new ones.
"""

import contextlib
import dataclasses
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

from cfie_jax.batching.pairing import originals
from cfie_jax.batching.vocabulary import Vocabulary
from cfie_jax.config.schema import Config
from cfie_jax.corpus.pair_lists import negative_label
from cfie_jax.corpus.readers import ReadOptions, stream
from cfie_jax.corpus.readers.opening import options_beside
from cfie_jax.corpus.records import Record, is_generated, layers_of
from cfie_jax.corpus.splits.files import find_files
from cfie_jax.corpus.splits.loading import Splits
from cfie_jax.corpus.splits.overlap import text_key, without
from cfie_jax.corpus.splits.seen_texts import HELD_OUT, SeenTexts, passages
from cfie_jax.experiment.warm_start.label_notes import UNANNOTATED, labels_in_use, unannotated
from cfie_jax.experiment.warm_start.learnt_from import READ_FROM, Past
from cfie_jax.support.files import input_path
from cfie_jax.support.messages import CfieError, inform, silence, some, warn


def continued(splits: Splits, past: Past, known: Vocabulary, config: Config) -> tuple[Splits, dict[str, Any]]:
    """Returns the splits to go on with, and for metrics.json what was done to them. `known` is the start model's."""
    drawn, seen = _drawn(splits, config), past.seen
    if not seen.complete:
        warn(
            f"Nothing records which texts {config.train.start_from} was trained on. If dev or test has any, as where "
            "they are held out of a file that has grown, their scores are too high. No text is predicted out of fold. "
            "Give data.dev and data.test files of other texts, or start from a run folder that has learnt_from/."
        )
    splits, moved = _as_before(splits, seen, drawn)
    splits, left_out = _without_trained(splits, seen, config.data.is_benchmark)
    replayed: dict[str, int] = {}
    if config.train.replay:
        splits, replayed = _with_replayed(splits, past, drawn, known, config)
    if (moved or replayed) and not config.data.is_benchmark:
        splits["train"] = without(splits["train"], splits["dev"] + splits.get("test", []), splits["train"])
    _check(splits, config)
    return splits, {"texts_known": seen.complete, "moved": moved, "left_out": left_out, "replayed": replayed}


def _drawn(splits: Splits, config: Config) -> list[str]:
    """Returns the held-out splits that no file gives. Beside a test file without labels, the dev file is `test`."""
    files = find_files(config.data).keys()
    given = files if "unlabelled" not in splits else ["test"] * ("dev" in files)
    return [name for name in HELD_OUT if name in splits and name not in given]


def _as_before(splits: Splits, seen: SeenTexts, drawn: Sequence[str]) -> tuple[Splits, int]:
    """A file that has grown is dealt anew. This puts its old documents back in their splits, and counts the moves."""
    dealt = [(name, record) for name in ("train", *drawn) for record in splits[name]]
    if not drawn or not any(seen.was_trained_on(record.text) for _, record in dealt):
        return splits, 0
    documents = defaultdict(list)
    for _, record in dealt:
        if record.doc_id and not is_generated(record):
            documents[record.doc_id].append(record.text)
    of_document = {name: seen.role(*texts) for name, texts in documents.items()}
    places = {HELD_OUT[name]: name for name in drawn}
    result: Splits = splits | {name: [] for name in ("train", *drawn)}
    moved = 0
    for name, record in dealt:
        role = of_document.get(record.doc_id or "") if (own := seen.role(record.text)) is None else own
        place = name if role is None or is_generated(record) else places.get(role, "train")
        result[place].append(record)
        moved += place != name
    if moved:
        inform(f"{moved} records go back to the split that they had in the earlier run.")
    return result, moved


def _without_trained(splits: Splits, seen: SeenTexts, benchmark: bool) -> tuple[Splits, dict[str, int]]:
    """Drops from dev and test what the model was trained on. A benchmark keeps what its own training split repeats."""
    result, left_out = dict(splits), {}
    for name in (name for name in HELD_OUT if name in splits):
        trained = [record for record in splits[name] if seen.was_trained_on(record.text)]
        dropped = {id(record) for record in (without(trained, splits["train"]) if benchmark else trained)}
        if dropped:
            result[name], left_out[name] = [each for each in splits[name] if id(each) not in dropped], len(dropped)
            warn(f"The start model was trained on {len(dropped)} of the {name} records, so {name} leaves them out.")
    return result, left_out


def _with_replayed(
    splits: Splits, past: Past, drawn: Sequence[str], known: Vocabulary, config: Config
) -> tuple[Splits, dict[str, int]]:
    """Adds the earlier records whose texts the data lacks, and notes on each record the labels that it may lack.

    The earlier records were not annotated for a new label, so where there is one they are not scored.
    """
    negative = known.negative or (negative_label(splits["train"], config.data) if config.task != "events" else None)
    used = {name: labels_in_use(splits[name], config, negative) for name in ("train", *HELD_OUT) if name in splits}
    new = used["train"] - known.every_label
    missing = known.every_label.difference(*(used[name] for name in ("train", *drawn)))
    given = SeenTexts().with_run({name: originals(records) for name, records in splits.items()})
    result, counts = dict(splits), {}
    result["train"], result["dev"] = _lacking(splits["train"], missing), _lacking(splits["dev"], missing - used["dev"])
    names = ["train"] if new else ["train", *drawn]
    lacked = {name: [each for each in past.splits.get(name, ()) if given.role(each.text) is None] for name in names}
    deleted = _deleted([each for records in lacked.values() for each in records], past, given, config)
    if deleted:
        inform(f"{len(deleted)} of the earlier run's records have been deleted from the corpus, and are not replayed.")
    for name in names:
        records = [record for record in lacked[name] if id(record) not in deleted]
        if records := [each for each in records if name == "train" or not past.seen.was_trained_on(each.text)]:
            result[name], counts[name] = result[name] + _lacking(records, new), len(records)
    if counts:
        inform(f"Replaying the earlier run's records: {', '.join(f'{n} in {name}' for name, n in counts.items())}.")
    if counts and new:
        inform(f"They are taken not to be annotated for {some(sorted(new))}, and none of them is scored.")
    return result, counts


def _deleted(records: Sequence[Record], past: Past, given: SeenTexts, config: Config) -> set[int]:
    """Returns the `id` of each of these earlier records that the user has taken out of its corpus.

    It is gone from the files that it was read from, or this run's data is that corpus anew: it has half of it.
    """
    corpora = defaultdict(list)
    for record in (each for split in past.splits.values() for each in split):
        corpora[tuple(record.extra.get(READ_FROM, ()))].append(record)
    deleted, asked = set[int](), set(map(id, records))
    for files, own in corpora.items():
        lacked = [record for record in own if id(record) in asked]
        if lacked and 2 * sum(given.role(record.text) is not None for record in own) >= len(own):
            deleted.update(map(id, lacked))
        elif lacked and files and (left := _passages_in(files, config)) is not None:
            deleted.update(id(each) for each in lacked if not left.issuperset(map(text_key, passages(each.text))))
    return deleted


def _passages_in(files: Sequence[str], config: Config) -> set[str] | None:
    """Returns the keys of what the files hold today, or None if one has gone or cannot be read."""
    options = dataclasses.replace(ReadOptions.of(config.task, config.data), format=None, predicting=True)
    with silence(), contextlib.suppress(CfieError):
        records = (each for path in files for each in stream(path, options_beside(input_path(path), options)))
        return {text_key(part) for record in records for part in passages(record.text)}
    return None


def _lacking(records: list[Record], labels: Collection[str]) -> list[Record]:
    if not labels:
        return records
    return [
        dataclasses.replace(record, extra=record.extra | {UNANNOTATED: sorted(unannotated(record).union(labels))})
        for record in records
    ]


def _check(splits: Splits, config: Config) -> None:
    layer = layers_of(config.task)[-1]
    for name in (name for name in ("train", *HELD_OUT) if name in splits):
        if not (splits[name] if name == "test" else any(getattr(record, layer) for record in splits[name])):
            raise CfieError(
                f"The {name} split has no labelled record left, once those that {config.train.start_from} was trained "
                f"on are kept out of dev and test. Add new texts, or give data.{name} a file of others."
            )
