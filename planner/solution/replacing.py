"""Put a file or a folder in place whole, or leave what was there."""

import shutil
import uuid
from collections.abc import Iterator, Set
from contextlib import contextmanager
from pathlib import Path

from planner.errors import InputError


@contextmanager
def _draft_of(path: Path) -> Iterator[tuple[Path, Path]]:
    """The real destination, and a hidden place beside it that is cleaned up afterwards."""
    try:
        target = path.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.parent / f".{target.name[:100]}.{uuid.uuid4().hex[:8]}.draft"
        try:
            yield target, draft
        finally:
            if draft.is_dir():
                shutil.rmtree(draft)
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from error


def write_file(path: Path, content: bytes) -> None:
    with _draft_of(path) as (target, draft):
        draft.write_bytes(content)
        draft.replace(target)


def check_writable(folder: Path) -> None:
    """Fail now, and not after a long run, if the folder cannot be replaced."""
    with _draft_of(folder) as (target, draft):
        if Path.cwd().is_relative_to(target):
            raise InputError(f"cannot replace {folder} while working inside it")
        draft.mkdir()


@contextmanager
def replacing_folder(folder: Path, own_files: Set[str]) -> Iterator[Path]:
    """A draft to fill, which then becomes `folder`. Files that a user added there are kept."""
    with _draft_of(folder) as (target, draft):
        draft.mkdir()
        yield draft
        if not target.exists():
            draft.rename(target)
            return
        earlier = target.rename(draft.with_suffix(".earlier"))
        try:
            draft.rename(target)
        except BaseException:
            if not target.exists():
                earlier.rename(target)
            raise
        for entry in list(earlier.iterdir()):
            if entry.name in own_files:
                entry.unlink()
            else:
                entry.rename(target / entry.name)
        earlier.rmdir()
