"""Put a file or a folder in place whole, or leave what was there, even if the process is killed."""

import fcntl
import glob
import itertools
import os
import shutil
import uuid
import warnings
from collections.abc import Iterator, Sequence, Set
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from planner.runtime.errors import InputError, ModelWarning


def kind_of(path: Path, kinds: Sequence[str]) -> str:
    """The extension of a file that is to be written, which must be one of these kinds."""
    kind = path.suffix.lower().removeprefix(".")
    if kind not in kinds:
        choices = ", ".join(f".{known}" for known in kinds)
        raise InputError(
            f"cannot tell what to write to {path}: its name must end in one of {choices}"
        )
    return kind


def write_file(path: Path, content: bytes) -> None:
    with _draft_of(path) as (target, draft):
        draft.write_bytes(content)
        if target.is_file():
            if not os.access(target, os.W_OK):
                raise InputError(f"cannot write {path}, as it is protected")
            shutil.copymode(target, draft)
        draft.replace(target)


def write_with_side_file(path: Path, content: bytes, side: Path, side_content: bytes) -> None:
    """Write a file that the user named, and one beside it that the user did not name.

    Another side file is never lost. If it went with an earlier `path`, it gets a new name.
    """
    if side.exists() and side.read_bytes() != side_content:
        if not path.exists():
            raise InputError(
                f"writing {path} would overwrite {side}; move that away, or choose another --out"
            )
        previous = next(name for name in previous_names(side) if not os.path.lexists(name))
        shutil.copy2(side, previous)
        warnings.warn(f"the earlier {side} is kept as {previous}", ModelWarning, stacklevel=1)
    write_file(side, side_content)
    write_file(path, content)


def previous_names(path: Path) -> Iterator[Path]:
    """The names under which an earlier version may be kept."""
    yield Path(f"{path}.previous")
    yield from (Path(f"{path}.previous.{number}") for number in itertools.count(2))


def check_writable(folder: Path) -> None:
    """Fail now, and not after a long run, if the folder cannot be replaced."""
    with _draft_of(folder) as (target, draft):
        if Path.cwd().is_relative_to(target):
            raise InputError(f"cannot replace {folder} while working inside it; name a new folder")
        for place, names, _ in os.walk(target):
            for path in [Path(place), *[Path(place, name) for name in names]]:
                if not (path.is_symlink() or os.access(path, os.R_OK | os.W_OK | os.X_OK)):
                    raise InputError(f"cannot write {folder}, as {path} is protected")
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
        for path in draft.iterdir():  # or a power cut might leave neither version
            with path.open("rb") as file:
                os.fsync(file)
        shutil.copytree(
            target,
            draft,
            symlinks=True,
            ignore=lambda place, _: own_files if Path(place) == target else (),
            copy_function=_link,
            dirs_exist_ok=True,
        )
        os.utime(draft)
        target.rename(draft.with_suffix(".earlier"))
        draft.rename(target)


def recover(folder: Path) -> None:
    """Put a folder back, if a process was killed between the two renames that replace it."""
    target = Path(os.path.realpath(folder))
    with suppress(InputError, OSError):
        if any(target.parent.glob(f"{glob.escape(_stem_of(target))}*.earlier")):
            with _draft_of(folder):
                pass


def copy_folder(folder: Path, copy: Path, own_files: Set[str]) -> None:
    """Copy the files that we wrote in a folder. Those that a user added stay where they are."""
    with replacing_folder(copy, own_files) as draft:
        for name in own_files & {path.name for path in folder.iterdir()}:
            _link(str(folder / name), str(draft / name))


def remove_folder(folder: Path, own_files: Set[str]) -> None:
    """Remove our own files, and the folder too unless a user has added files to it."""
    with _draft_of(folder) as (target, draft):
        if target.exists() and all(entry.name in own_files for entry in target.iterdir()):
            target.rename(draft)
        for name in own_files:
            (target / name).unlink(missing_ok=True)


@contextmanager
def locked(folder: Path, mode: int = fcntl.LOCK_SH) -> Iterator[bool]:
    """Writers take turns with each other and with readers. Tells if the file system allows that."""
    with ExitStack() as stack:
        is_held = False
        with suppress(OSError):
            stack.callback(
                os.close, descriptor := os.open(Path(os.path.realpath(folder)).parent, os.O_RDONLY)
            )
            fcntl.flock(descriptor, mode)
            is_held = True
        yield is_held


@contextmanager
def _draft_of(path: Path) -> Iterator[tuple[Path, Path]]:
    """The real destination, and a hidden place beside it that is cleaned up afterwards."""
    try:
        target = Path(os.path.realpath(path))
        target.parent.mkdir(parents=True, exist_ok=True)
        with locked(target, fcntl.LOCK_EX) as is_alone:
            stem, mark = _stem_of(target), uuid.uuid4().hex[:8]
            if is_alone:  # so any other draft is that of a process that was killed
                _clean_up(target, glob.escape(stem) + "[0-9a-f]" * len(mark))
            try:
                yield target, target.parent / f"{stem}{mark}.draft"
            finally:
                _clean_up(target, glob.escape(stem) + mark)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}") from error


def _clean_up(target: Path, pattern: str) -> None:
    for left in [
        *target.parent.glob(f"{pattern}.earlier"),
        *target.parent.glob(f"{pattern}.draft"),
    ]:
        if left.suffix == ".earlier" and not target.exists():
            left.rename(target)
        elif left.is_dir():
            shutil.rmtree(left, ignore_errors=True)
        else:
            left.unlink()


def _link(source: str, destination: str) -> None:
    try:
        os.link(source, destination)
    except OSError:
        shutil.copy2(source, destination)


def _stem_of(target: Path) -> str:
    return f".{target.name[:100]}."
