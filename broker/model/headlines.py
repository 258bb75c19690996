"""What a named alert's summary leads with."""

from broker.detect.phenomena.definitions import WRONG_REDSHIFT, Phenomenon
from broker.model.naming import Naming

NEAR_PEAK = 7  # days
WORTH_SAYING = 0.02  # a share of the light


def headline(naming: Naming) -> str | None:
    """Such as "type Ia supernova near peak, 20% of the light". None where nothing known is there."""
    match, phenomenon = naming.match, naming.phenomenon
    if not match:
        return None
    if naming.looks_like == WRONG_REDSHIFT:
        return f"wrong redshift: its lines lie at z = {match.redshift:.4f}"
    if not phenomenon:
        return f"unexplained, beside {_label(naming.left.found[-1].proposal.phenomenon)}" if naming.left else None
    words = _label(phenomenon)
    if match.type:
        words = f"type {match.type} {words}"
    if match.phase is not None:
        days, side = abs(round(match.phase)), "after" if match.phase > 0 else "before"
        words += " near peak" if days <= NEAR_PEAK else f" about {days} days {side} peak"
    if match.redshift is not None and phenomenon.frame == "object":
        words += f" at z = {match.redshift:.4f}"
    if match.velocity and abs(match.velocity) >= max(phenomenon.least_velocity_km_s, phenomenon.widths_km_s[0], 150):
        words += f" at {round(match.velocity, -1):+,.0f} km/s"
    if phenomenon.spectra and (match.light_share or 0) >= WORTH_SAYING:
        words += f", {match.light_share:.0%} of the light"
    return words


def _label(phenomenon: Phenomenon) -> str:
    return phenomenon.label or phenomenon.name.replace("_", " ")
