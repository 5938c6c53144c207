"""What every HTTP client here needs to know."""

import math
import time
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC

LOOPBACK = ("localhost", "127.0.0.1", "::1")


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The seconds that a server asks to be left alone for, as a number or by a date."""
    # The email package is slow to load, and most processes never get here.
    from email.utils import parsedate_to_datetime

    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        with suppress(ValueError):
            if math.isfinite(wait := float(headers.get(name, "")) * unit):
                return max(wait, 0.0)
    with suppress(ValueError, OverflowError):
        date = parsedate_to_datetime(headers.get("retry-after", ""))
        return max(date.replace(tzinfo=date.tzinfo or UTC).timestamp() - time.time(), 0.0)
    return None
