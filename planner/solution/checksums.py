"""Tell a damaged solution from one whose files were only saved again by an editor."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any


def checksums(folder: Path, names: Iterable[str]) -> dict[str, str]:
    return {name: _of_file(folder / name) for name in sorted(names)}


def of_document(document: Mapping[str, Any]) -> str:
    return _of_text(json.dumps(document, sort_keys=True))


def _of_file(path: Path) -> str:
    if path.suffix == ".npz":
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    text = path.read_text(encoding="utf-8-sig")
    return _of_text("".join(text.split()) if path.suffix == ".json" else text.rstrip())


def _of_text(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
