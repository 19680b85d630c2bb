"""What the trials of `bench adapter check` share."""


def require(holds: object, cause: str) -> None:
    """Fail a check, with its cause, unless the condition holds."""
    if not holds:
        raise AssertionError(cause)
