"""Errors that callers are expected to handle."""


class InputError(ValueError):
    """A fault that the user can mend. The message names the cause and the mend."""


class Interrupted(Exception):
    """Work stopped on request, after saving what is needed to resume it."""
