"""`novelty-broker marks` and `novelty-broker shortlist`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from broker.cli.console import note
from broker.review import DEFAULT_MARKS
from broker.support.errors import BrokerError

MarksFile = Annotated[Path, Option("--marks", dir_okay=False, help="The SQLite file of people's marks.")]


def marks(file: MarksFile = DEFAULT_MARKS) -> None:
    """Print the marks made in the viewer, as CSV."""
    from broker.review.marks import read_marks
    from broker.review.targets import marks_table

    print(marks_table(read_marks(file)), end="")


def shortlist(
    output: Annotated[Path, Option(dir_okay=False, help="A .html page with plots, or a .csv target list.")],
    file: MarksFile = DEFAULT_MARKS,
    since: Annotated[
        str | None, Option(metavar="TIME", help="Only marks made since a time (in UTC) or an age (12h, 7d).")
    ] = None,
) -> None:
    """Write the objects that are marked interesting to a file."""
    from broker.review.marks import MarkFile, read_marks
    from broker.review.shortlist import shortlist_page
    from broker.review.targets import shortlisted, target_list
    from broker.stream.kafka.times import parse_time
    from broker.support.atomic import written_whole

    if (suffix := output.suffix.lower()) not in (".html", ".csv"):
        raise BrokerError(f"cannot tell the format of {output}: end its name in .html or .csv")
    if not (targets := shortlisted(read_marks(file), since=parse_time(since) if since else None)):
        raise BrokerError(f"nothing in {file} was marked interesting" + (" in that time" if since else ""))
    text = target_list(targets) if suffix == ".csv" else shortlist_page(targets, MarkFile(file).preview_of)
    with written_whole(output) as partial:
        partial.write_text(text, "utf-8")
    note(f"Wrote {len(targets):,} target{'s' * (len(targets) > 1)} to {output}.")
