"""How a parser refuses its input."""


class Rejected(Exception):
    """Input that cannot be used. `reason` is a fixed word, fit for a metric's label."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason
