"""Bytes to text, in the encodings that people's files come in."""

from periop.errors import InputError, PeriopError


def decode(name: object, data: bytes, error: type[PeriopError] = InputError) -> str:
    """The text of the file ``name``, whose contents are ``data``."""
    if is_ascii(data):
        return data.decode()
    import charset_normalizer

    matches = charset_normalizer.from_bytes(data, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1.0)
    # Windows-1252 is almost never valid UTF-8 by chance, however odd the characters look.
    match = next((each for each in matches if each.encoding == "utf_8" and b"\0" not in data), matches.best())
    if match is None:
        raise error(
            "text.not_text",
            "{file} is not text in UTF-8, UTF-16 or Windows-1252. Is its file extension right?",
            file=str(name),
        )
    return str(match).removeprefix("\ufeff")


def is_ascii(data: bytes) -> bool:
    """UTF-16 has no high bytes either, but it has zeros."""
    return data.isascii() and b"\0" not in data


def printable(text: object) -> str:
    """A stranger's words, made safe for a log or a terminal."""
    return "".join(each if each.isprintable() else "?" for each in str(text)[:200])
