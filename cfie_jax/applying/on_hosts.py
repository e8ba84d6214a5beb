"""`predict` on several hosts, each of which predicts on its own devices."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

from cfie_jax.applying.job import Predict
from cfie_jax.corpus.records import Record
from cfie_jax.devices import hosts
from cfie_jax.support.messages import CfieError


def each_by_itself(predict: Predict, work: Callable[[Predict], None]) -> None:
    """Every host does its own work. They meet after each part, so that none waits long enough to give up."""

    def all_are_done(is_done: bool, fault: str | None = None) -> bool:
        states = hosts.all_gather((is_done, fault))
        if faults := [each for _, each in states if each]:
            raise hosts.SharedError(faults[0])
        return all(each for each, _ in states)

    def meeting(parts: Iterable[Sequence[Record]]) -> Iterator[list[Record]]:
        for part in predict(parts):
            yield part
            all_are_done(False)

    try:
        work(meeting)
    except hosts.SharedError:
        raise
    except (CfieError, OSError) as error:
        all_are_done(True, str(error))
    while not all_are_done(True):
        pass


def led_by_one(predict: Predict, work: Callable[[Predict], None]) -> None:
    """The leader alone does the work, and gives every host a share of each part to predict."""

    def next_part(part: Sequence[Record] | None = None, fault: Exception | None = None) -> list[Record] | None:
        if not (shared := hosts.from_leader(partial(_unless, fault, part))):
            return None
        start, end = (len(shared) * index // hosts.count() for index in (hosts.index(), hosts.index() + 1))
        try:
            answer: list[Record] | str = [each for own in predict([shared[start:end]] * (start < end)) for each in own]
        except CfieError as error:
            answer = str(error)
        shares = hosts.all_gather(answer)
        if faults := [each for each in shares if isinstance(each, str)]:
            raise hosts.SharedError(faults[0])
        return [record for share in shares if not isinstance(share, str) for record in share]

    if not hosts.is_leader():
        while next_part():
            pass
        return
    try:
        work(lambda parts: (next_part(part) or [] for part in parts))
    except hosts.SharedError:
        raise
    except (CfieError, OSError) as error:
        next_part(fault=error)
    next_part()


def _unless(fault: Exception | None, part: Sequence[Record] | None) -> Sequence[Record] | None:
    if fault:
        raise fault
    return part
