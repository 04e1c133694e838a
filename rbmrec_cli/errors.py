"""The errors that users see."""


class RbmrecError(Exception):
    """A failure with a known cause. The message names it, and then the next step."""

    exit_code = 1


class UsageError(RbmrecError):
    """Flags or arguments that are wrong whatever the data."""

    exit_code = 2


class DivergedError(RbmrecError):
    """Training produced weights that are not finite."""

    exit_code = 3


class DamagedFileError(RbmrecError):
    """A stored file is cut short, altered or not one of ours."""
