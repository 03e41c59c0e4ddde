"""Headrace: the event backbone of a workflow platform."""
