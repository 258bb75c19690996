"""Text that stays text in a spreadsheet."""

_FORMULA_STARTS = ("=", "+", "-", "@")


def csv_cell(value: object) -> object:
    """The value, with an apostrophe in front of any text that a spreadsheet would run as a formula."""
    if not isinstance(value, str) or value.removeprefix("-").isdecimal():
        return value
    return f"'{value}" if value.lstrip().startswith(_FORMULA_STARTS) or value.startswith(("\t", "\r")) else value
