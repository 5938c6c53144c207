"""The one kind of error that is shown to people as it is, with no traceback."""


class NightcrewError(Exception):
    """Something that a person can put right. The message names the cause and the fix."""
