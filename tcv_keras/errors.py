"""The one exception that users are meant to see."""


class InputError(ValueError):
    """Something the user can put right. The message is one line, and says what to do."""
