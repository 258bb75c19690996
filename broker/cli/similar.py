"""`novelty-broker similar`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def similar(
    spectrum_id: Annotated[str, Argument(metavar="SPECTRUM_ID", help="The spectrum to find others like.")],
    scores: Annotated[
        Path, Argument(metavar="SCORES.jsonl", exists=True, dir_okay=False, help="From `score` or `listen --json`.")
    ],
    top: Annotated[int, Option(metavar="N", min=1, help="How many to print.")] = 10,
    as_json: Annotated[bool, Option("--json", help="Print JSON Lines.")] = False,
) -> None:
    """Print the spectra that are odd in the same way as one. The nearest comes first, whether it alerted or not."""
    from broker.records.printed import json_line, one_line
    from broker.review.score_index import similar_in_file

    for record in similar_in_file(scores, spectrum_id, top):
        print(json_line(record) if as_json else one_line(record))
