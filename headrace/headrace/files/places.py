"""Says where in a file a refusal arose."""

from collections.abc import Iterator
from contextlib import contextmanager

from headrace_schemas.errors import Refused


@contextmanager
def refused_at(place: object) -> Iterator[None]:
    try:
        yield
    except Refused as error:
        raise Refused(error.code, f"{place}: {error.message}", error.details) from None
