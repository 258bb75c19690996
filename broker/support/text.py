"""Text for people to read."""

from collections.abc import Iterable


def printable(text: str) -> str:
    """The text with its control characters spelt out, so that it cannot steer a terminal or forge a line."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def tally(counts: Iterable[tuple[str, int]]) -> str:
    """Names and their counts, as in "1,200 normal, 3 novel"."""
    return ", ".join(f"{count:,} {name}" for name, count in counts)
