"""A bounded queue between two stages of a stream."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")


def looking_ahead(items: Iterable[T], count: int) -> Iterator[T]:
    """Yields each item once `count` more have been taken. An error in taking one is raised after those before it."""
    queue: deque[T] = deque()
    try:
        for item in items:
            queue.append(item)
            if len(queue) > count:
                yield queue.popleft()
    except Exception:
        yield from queue
        raise
    yield from queue
