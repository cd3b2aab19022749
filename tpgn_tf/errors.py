"""The one exception that means the user has something to mend."""


class TpgnError(Exception):
    """Bad input or a missing resource. The message names the file, the place and the mend."""
