"""Text for people to read."""

from collections.abc import Iterable


def printable(text: str) -> str:
    """The text with its control characters spelt out, so that it cannot steer a terminal or forge a line."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def aligned(rows: list[dict[str, str]]) -> list[str]:
    """Rows of cells, by their headings, as the lines of a table."""
    columns = [[heading, *(row[heading] for row in rows)] for heading in next(iter(rows), ())]
    padded = [[cell.ljust(max(map(len, column))) for cell in column] for column in columns]
    return ["  ".join(line).rstrip() for line in zip(*padded, strict=True)]


def tally(counts: Iterable[tuple[str, int]]) -> str:
    """Names and their counts, as in "1,200 normal, 3 novel"."""
    return ", ".join(f"{count:,} {name}" for name, count in counts)
