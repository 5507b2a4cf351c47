"""The errors that a user is shown as one line."""


class EdgelintError(Exception):
    """A file or a setting that cannot be used. The message says which, and why."""


class ModelError(EdgelintError):
    """Why a model cannot be read or written. Whoever catches it adds the path."""


def describe(error: BaseException) -> str:
    """Returns a one-line description of an error, for the user."""
    if isinstance(error, OSError) and error.strerror:
        return error.strerror.lower()
    if isinstance(error, MemoryError):
        return "out of memory"
    lines = str(error).strip().splitlines() or [""]
    return lines[0] if isinstance(error, EdgelintError) else f"{type(error).__name__}: {lines[0]}"
