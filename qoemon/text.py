"""Keeps other people's text from acting on a terminal or a log."""


def printable(text: str) -> str:
    """The text with control characters spelled out."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
