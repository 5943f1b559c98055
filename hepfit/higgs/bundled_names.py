"""The distinction between the name of bundled data and the path of a file."""

from pathlib import Path


def is_bundled_name(source: object) -> bool:
    """Return whether `source` is a string without directory or suffix that names no file."""
    if not isinstance(source, str) or source == "-":
        return False
    path = Path(source)
    return source == path.stem and not path.is_file()
