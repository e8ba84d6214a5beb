"""Who may open what is written: no more people than its sources allow, and for a replaced file, the same as before."""

import contextlib
import os
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path

PathLike = str | os.PathLike[str]

_withheld: list[int] = []
"""For each block of `as_private_as` that is running, the permission bits that nothing may get."""


@contextlib.contextmanager
def as_private_as(sources: Iterable[PathLike | None], output: PathLike | None) -> Iterator[None]:
    """Makes all that is written inside the block, caches too, no more open than the local `sources`.

    That is done by the process's umask, which also covers the files that libraries write.
    """
    target, bits = Path(os.path.realpath(os.path.expanduser(output or "."))), 0
    for source in (os.path.realpath(os.path.expanduser(each)) for each in sources if each and os.name == "posix"):
        bits |= _closed_to(Path(source), target) if os.path.isfile(source) or os.path.isdir(source) else 0
    if not bits:
        yield
        return
    earlier = os.umask(0o077)
    os.umask(earlier | bits)
    _withheld.append(bits)
    try:
        yield
    finally:
        _withheld.remove(bits)
        os.umask(earlier)


def _closed_to(source: Path, target: Path) -> int:
    """Returns the bits of the group and of others, where they cannot read all of the source.

    A closed folder above the source counts, unless the target is in it too. The group counts only if new files get it.
    """
    home = next(each for each in (target, *target.parents) if os.path.isdir(each)).stat()
    group, bits = home.st_gid if home.st_mode & stat.S_ISGID else os.getegid(), 0
    above = [each for each in source.parents if not target.is_relative_to(each)]
    for path in (*above, source, *(source.rglob("[!.]*") if source.is_dir() else ())):
        with contextlib.suppress(OSError):
            status = path.stat()
            needed = stat.S_IXOTH if stat.S_ISDIR(status.st_mode) else stat.S_IROTH
            if not status.st_mode & needed:
                bits |= stat.S_IRWXO if status.st_mode & needed << 3 and status.st_gid == group else 0o077
    return bits


def keep_permissions(old: PathLike, new: PathLike) -> None:
    """Copies the mode of a local `old`, if it exists, to `new`, and its group and owner as far as this user may."""
    if os.path.exists(old):
        status = os.stat(old)
        with contextlib.suppress(OSError, AttributeError):  # Windows has no chown.
            os.chown(new, -1, status.st_gid)
            os.chown(new, status.st_uid, -1)
        mode = stat.S_IMODE(status.st_mode)
        for bits in _withheld:
            mode &= ~bits if status.st_gid == os.getegid() else ~0o077
        with contextlib.suppress(OSError):  # Some file systems have no modes.
            os.chmod(new, mode)
