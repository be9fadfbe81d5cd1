"""Tell a damaged solution from one whose files were only saved again by an editor."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

_PIECE = 2**18  # characters that are read at a time, as a file may be most of the memory limit


def checksums(folder: Path, names: Iterable[str]) -> dict[str, str]:
    return {name: _of_file(folder / name) for name in sorted(names)}


def of_document(document: Mapping[str, Any]) -> str:
    return _of_text(json.dumps(document, sort_keys=True))


def _of_file(path: Path) -> str:
    if path.suffix == ".npz":
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    if path.suffix != ".json":
        return _of_text(path.read_text(encoding="utf-8-sig").rstrip())
    digest = hashlib.sha256()
    with path.open(encoding="utf-8-sig") as text:
        while piece := text.read(_PIECE):
            digest.update("".join(piece.split()).encode())
    return digest.hexdigest()


def _of_text(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
