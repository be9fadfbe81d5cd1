"""The models that come with the package. Listing them needs none of the engine."""

from pathlib import Path

from planner.runtime.errors import Source

PACKAGE = Path(__file__).parents[1]


def bundled_models() -> dict[str, Source]:
    """The models in `domains/`, by name."""
    paths = sorted((PACKAGE / "domains").glob("*.txt"))
    return {path.stem: Source(path.stem, path.read_text(encoding="utf-8")) for path in paths}


def domains() -> dict[str, str]:
    """The names of the bundled models, each with a line on what it is."""
    return {
        name: each.text.partition("\n")[0].lstrip("# ") for name, each in bundled_models().items()
    }
