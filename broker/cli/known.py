"""The options that match records against the user's own catalogues."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from broker.cli.console import note
from broker.cli.options import option_group
from broker.support.errors import BrokerError

if TYPE_CHECKING:
    from broker.known import Known


def _known(
    *,
    known: Annotated[
        list[Path] | None,
        Option(exists=True, dir_okay=False, metavar="FILE", help="A table of names and positions. May be repeated."),
    ] = None,
    known_radius: Annotated[float, Option(metavar="ARCSEC", help="How near a match to --known must be.")] = 2.0,
    only_unknown: Annotated[bool, Option("--only-unknown", help="Leave out what matches --known.")] = False,
    only_known: Annotated[bool, Option("--only-known", help="Keep only what matches --known: a watch list.")] = False,
) -> "Known | None":
    if only_known and only_unknown:
        raise BrokerError("give --only-known or --only-unknown, not both")
    if not known:
        if only_known or only_unknown:
            raise BrokerError("--only-known and --only-unknown need a table: give --known FILE")
        return None
    from broker.known import Known

    tables = Known(known, radius=known_radius, keep="known" if only_known else "unknown" if only_unknown else "all")
    for description in tables.descriptions:
        note(description)
    return tables


with_known = option_group("known", _known)
"""Gives a command the parameter `known`, which is None without --known."""
