"""The wire contract: commands, events, their Avro codec, keys, errors and limits."""
