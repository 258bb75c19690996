"""Senders' text, made safe to show."""


def printable(text: str) -> str:
    """The text with its control characters spelt out, so that it cannot steer a terminal or forge a line."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)
