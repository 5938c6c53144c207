"""Base classes for everything that is stored or sent. Class and field names are the format."""

from msgspec import Struct


class Record(Struct, frozen=True, omit_defaults=True):
    """An immutable value."""


class Tagged(Record, frozen=True, tag=True):
    """A member of a union, told apart from the others by its class name."""
