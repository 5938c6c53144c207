"""Models behind one interface, whatever their provider. The SDKs load on first use."""

from common.models.limits import doubt_about_window
from common.models.model import Model, connect
from common.models.prices import is_priced
from common.models.settings import check_options, key_variable, read_key

__all__ = [
    "Model",
    "check_options",
    "connect",
    "doubt_about_window",
    "is_priced",
    "key_variable",
    "read_key",
]
