"""The one exception that users are meant to see."""


class UserError(Exception):
    """Bad input or set-up. The message is a line or two that name the cause and the fix."""
