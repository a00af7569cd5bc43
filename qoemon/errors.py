"""The one exception that is the user's to fix."""


class UserError(Exception):
    """Bad input or set-up. The command line prints the message as one line, with no traceback."""
