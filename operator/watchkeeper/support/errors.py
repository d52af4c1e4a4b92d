"""The error that is shown to a person without a traceback."""


class UserError(Exception):
    """Something that the user can mend. The message names the cause and the fix."""
