"""Takes an identifier apart."""

import re
from uuid import UUID

from headrace_schemas.errors import invalid
from headrace_schemas.fields import to_datetime
from headrace_schemas.ids import layout
from headrace_schemas.ids.nouns import Algorithm, DecodedId


def decode_id(identifier: int | str | UUID) -> DecodedId:
    """The parts of a segment value, Snowflake or UUID. Raises `Refused` for anything else."""
    text = str(identifier).strip()
    try:
        if re.fullmatch(r"[0-9]{1,19}", text):
            return _integer(int(text))
        return _uuid(UUID(text))
    except (ValueError, OverflowError):
        forms = "an integer from 10**12 to 2**63 - 1, or a UUID of version 4 or 7"
        raise invalid(f"{text!a:.80} is not an identifier, which is {forms}") from None


def _integer(value: int) -> DecodedId:
    if not layout.DATACENTER_IDS <= value < 2**63:
        raise ValueError(value)
    if (datacenter := value // layout.DATACENTER_IDS - 1) < layout.DATACENTERS:
        return DecodedId(str(value), Algorithm.SEGMENT, datacenter)
    return DecodedId(
        str(value),
        Algorithm.SNOWFLAKE,
        datacenter=(value >> layout.DATACENTER_SHIFT) % layout.DATACENTERS,
        time=to_datetime(((value >> layout.TIME_SHIFT) + layout.EPOCH_MS) * 1000),
        worker=(value >> layout.WORKER_SHIFT) % layout.WORKERS,
        sequence=value % layout.PER_MILLISECOND,
    )


def _uuid(value: UUID) -> DecodedId:
    if value.version == 4:
        return DecodedId(str(value), Algorithm.UUID_V4)
    if value.version != 7:
        raise ValueError(value)
    return DecodedId(str(value), Algorithm.UUID_V7, time=to_datetime((value.int >> 80) * 1000))
