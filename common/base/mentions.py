"""Text that looks the same, but makes a forge notify nobody, close nothing and obey nothing."""

import re

from common.base.text import printable

# It has no width, and no name or number may contain it.
JOINER = "\u2060"

_REFERENCE = re.compile(
    r"""
      @
    | [#!](?=\d)
    | &(?=[\w#])                      # an epic, or an entity that spells any of these
    | \b(?:(?i:gh)|[A-Z][A-Z0-9_]+)-(?=\d)  # GH-1, and the keys of outside trackers
    | :(?=//\S*/\d)                   # so that a URL that is broken below is no link either
    | /(?:issues|pull|merge_requests|discussions|work_items|epics|incident)/(?=\d)
    """,
    re.VERBOSE,
)
_CLOSING = re.compile(
    r"\b(?=(?:clos|fix|resolv|implement)\w*:?\s+(?:issues?\s+)?\S*(?:#|-|/)\d)\w", re.IGNORECASE
)
_QUICK_ACTION = re.compile(r"^(?=/\w+(?:\s|$))", re.MULTILINE)


def quiet(text: str) -> str:
    return _QUICK_ACTION.sub(JOINER, _REFERENCE.sub(rf"\g<0>{JOINER}", printable(text)))


def quiet_code(text: str) -> str:
    """A code block mentions nobody, but some readers of a body do not parse its Markdown."""
    return _QUICK_ACTION.sub(JOINER, _CLOSING.sub(rf"\g<0>{JOINER}", printable(text)))
