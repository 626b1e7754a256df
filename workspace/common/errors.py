"""Errors caused by user input. Every interface displays their message unchanged."""


class BadInput(ValueError):
    """Invalid input. `pointer`, `line` and `column` locate the error, if they are known."""

    def __init__(
        self, message: str, *, pointer: str = "", line: int | None = None, column: int | None = None
    ) -> None:
        super().__init__(message)
        self.pointer = pointer
        self.line = line
        self.column = column


class Conflict(BadInput):
    """The input is well-formed, but the operation is already complete or no longer possible."""


class LimitExceeded(BadInput):
    """A rate limit or a budget is temporarily exhausted."""
