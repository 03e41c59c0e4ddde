"""Arguments that are a member of a string enum, or its text."""

from enum import StrEnum
from typing import TypeVar

from headrace_schemas.errors import invalid

E = TypeVar("E", bound=StrEnum)


def check_choice(choices: type[E], given: str, what: str) -> E:
    try:
        return choices(given)
    except ValueError:
        raise invalid(f"{what} is one of {', '.join(choices)}, not {given!a:.80}") from None


def check_status(statuses: type[StrEnum], given: str | None) -> str | None:
    """The status to which a list is narrowed, as the views hold it."""
    return None if given is None else check_choice(statuses, given, "the status").value
