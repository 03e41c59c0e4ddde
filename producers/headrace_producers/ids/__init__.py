"""Identifier generators. None ever blocks: one that cannot answer says what to wait for."""
