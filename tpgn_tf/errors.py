"""The exception that means the user has something to fix."""


class TpgnError(Exception):
    """Bad input or a missing resource. The message names the file, the place and the fix.

    An argument stands in backticks, as `min_count` or `init_from=RUN`. A binary prints its flag.
    """


class UsageError(TpgnError):
    """The arguments are wrong in themselves, whatever the files hold."""
