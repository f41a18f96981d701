"""Bytes to text, in the encodings that people's files come in."""

from pathlib import Path

from periop.errors import InputError


def decode(path: Path, data: bytes) -> str:
    """The text of the file ``path``, whose contents are ``data``."""
    import charset_normalizer

    match = charset_normalizer.from_bytes(
        data, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1.0
    ).best()
    if match is None:
        raise InputError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252.")
    return str(match).removeprefix("\ufeff")
