"""Writes the `.avsc` files: `python -m headrace_schemas.contract`."""

import json

from headrace_schemas.avro import schema_of
from headrace_schemas.catalog import EARLIER_SCHEMAS, SCHEMAS, message_types, prefix_of


def write_schemas() -> None:
    """A schema that changed moves to `earlier/`, so that what it wrote stays readable."""
    SCHEMAS.mkdir(exist_ok=True)
    for cls in message_types():
        path, schema = SCHEMAS / f"{cls.__name__}.avsc", schema_of(cls)
        if path.exists() and (old := prefix_of(json.loads(path.read_bytes()))) != prefix_of(schema):
            EARLIER_SCHEMAS.mkdir(exist_ok=True)
            path.rename(EARLIER_SCHEMAS / f"{cls.__name__}.{old[2:].hex()}.avsc")
        path.write_text(json.dumps(schema, indent=2) + "\n")


if __name__ == "__main__":
    write_schemas()
