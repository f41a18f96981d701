"""Checks on what periop tells its user, by code and not by wording."""

from contextlib import contextmanager

import pytest

from periop.errors import PeriopError, PeriopWarning


@contextmanager
def refused(code, /, **fields):
    """The block raises the error with this code, and with these among its fields.

    ``"model.invalid: colour"`` also asks that one of its fields holds what follows the colon.
    """
    code, _, detail = code.partition(": ")
    with pytest.raises(PeriopError) as caught:
        yield caught
    assert caught.value.code == code, str(caught.value)
    assert {name: caught.value.fields.get(name) for name in fields} == fields
    assert detail in " ".join(map(str, caught.value.fields.values()))


@contextmanager
def warned(*expected, **fields):
    """The block gives warnings with these codes, and no others. One of them has these among its fields."""
    with pytest.warns(PeriopWarning) as caught:
        yield caught
    assert {each.message.code for each in caught} == set(expected)
    assert fields in [{name: each.message.fields.get(name) for name in fields} for each in caught]


def codes(messages):
    """The codes of a result's warnings, or of a risk's notes."""
    return [message.code for message in messages]
