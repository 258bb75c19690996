"""An alert's match, features, summary and preview, all from the one account that is drawn."""

from typing import Any

from pydantic_core import to_json

from broker.detect.accounts.departures import Departure
from broker.detect.phenomena.definitions import UNEXPLAINED, WRONG_REDSHIFT
from broker.model.accounts import Account
from broker.model.evidence import Evidence
from broker.model.pictures import Picture
from broker.model.preview import preview_of
from broker.records.assessment import Explanation, Match
from broker.records.preview import Feature
from broker.spectra.lines import Line

ALERT_BYTES = 26_800  # for the sender's fields and the preview; with the rest, an alert stays under 30 kB
AT_THE_PEAK = 2.5  # pixels within which a line must lie to give its name to a narrow feature
WINGS = 25  # pixels from a strong line within which an excess is said to be beside it
NEAR_PEAK = 7  # days
WORTH_SAYING = {"velocity": 150, "light_share": 0.05}
WITHOUT_A_REDSHIFT = ("star", "white_dwarf", "carbon_star", UNEXPLAINED)  # in the summary
DIGITS = {"significance": 1, "light_share": 3, "confidence": 3, "phase": 1, "redshift": 5, "redshift_error": 5}


def match_of(account: Account, rivals: list[Account], evidence: Evidence) -> Match | None:
    fields: dict[str, Any] = {"runner_up": next((each.name for each in rivals if each.name != UNEXPLAINED), None)}
    if found := evidence.reading.found:
        fields |= {"redshift": found.redshift, "redshift_error": found.redshift_error} if evidence.is_placed else {}
    fields |= account.match
    if account.name != UNEXPLAINED:
        fields["confidence"] = account.confidence
    given = {name: value for name, value in fields.items() if value is not None}
    given |= {name: round(float(given[name]), digits) for name, digits in DIGITS.items() if name in given}
    return Match.model_validate(given) if given else None


def describe(account: Account, match: Match | None, picture: Picture, evidence: Evidence) -> Explanation:
    """It leads with the name, if there is one."""
    features = [_feature(each, picture) for each in picture.departures]
    phrases = [_phrase(each, feature, picture) for each, feature in zip(picture.departures, features, strict=True)]
    leads = [_headline(account, match or Match(), evidence) if account.label else picture.caption]
    if account.name == UNEXPLAINED and not evidence.is_placed:
        leads = ["no ordinary object or transient fits at any redshift, so the one drawn is a guess"]
    shown = 0 if match and match.type else 1 if any(leads) else 2  # A whole spectrum has too many features to list.
    more = [f"and {len(phrases) - shown} more"] if len(phrases) > shown > 0 else []
    summary = "; ".join(filter(None, [*leads, *phrases[:shown], *more])) or "nothing in particular stands out"
    preview = preview_of(picture, ALERT_BYTES - len(to_json(evidence.spectrum.observation())))
    return Explanation(summary=summary[:1].upper() + summary[1:], features=features, preview=preview)


def _headline(account: Account, match: Match, evidence: Evidence) -> str:
    """Such as "type Ia supernova near peak, 20% of the light"."""
    words = account.label or ""
    if match.type and account.name != WRONG_REDSHIFT:
        words = f"type {match.type} {words}" + (f" ({match.subtype})" if match.subtype else "")
    if match.phase is not None:
        days, side = abs(round(match.phase)), "after" if match.phase > 0 else "before"
        words += " near peak" if days <= NEAR_PEAK else f" about {days} days {side} peak"
    is_news = match.redshift is not None and abs(match.redshift - (evidence.spectrum.redshift or 0)) > 1e-5
    if is_news and account.name not in WITHOUT_A_REDSHIFT:
        words += f" at z = {match.redshift:.{3 if (match.redshift_error or 0) > 0.001 else 4}f}"
    if not is_news and abs(match.velocity or 0) >= WORTH_SAYING["velocity"]:
        words += f" at {round(match.velocity or 0, -1):+,.0f} km/s"
    if "phase" in account.match and (match.light_share or 0) >= WORTH_SAYING["light_share"]:
        words += f", {match.light_share:.0%} of the light"
    return f"perhaps {words} ({match.confidence:.0%} sure)" if match.is_doubtful else words


def _feature(departure: Departure, picture: Picture) -> Feature:
    first, last = picture.grid.wavelength([departure.start - 0.5, departure.stop - 0.5]).tolist()
    return Feature(
        rest=(round(first, 1), round(last, 1)),
        observed=(round(first * (1 + picture.redshift), 1), round(last * (1 + picture.redshift), 1)),
        sign="excess" if departure.strength > 0 else "deficit",
        strength=round(abs(departure.strength), 1),
        line=_line(departure, picture),
    )


def _line(departure: Departure, picture: Picture) -> str | None:
    """The line at a feature's peak. Another object's lines come first, then the object's own, then rarer ones."""
    peak, is_emission, reach = (
        departure.peak,
        departure.strength > 0,
        max(AT_THE_PEAK, (departure.stop - departure.start) / 4),
    )
    if matched := [(abs(pixel - peak), name) for name, pixel in picture.lines if abs(pixel - peak) <= reach]:
        return min(matched)[1]
    if not picture.judged or (departure.is_broad and not is_emission):  # A wide trough is a band, and no line.
        return None
    population, (first, last) = (
        picture.judged.population,
        picture.grid.wavelength([peak - reach, peak + reach]).tolist(),
    )
    line = population.lines.within(first, last, emission=is_emission, broad=departure.is_broad)
    if not line and is_emission and not departure.is_broad and population.misfit:
        line = next(
            (each for each in population.misfit.examiner.known.narrow_lines if first <= each.wavelength <= last), None
        )
    return line.name if line else None


def _phrase(departure: Departure, feature: Feature, picture: Picture) -> str:
    place = f"{picture.grid.wavelength(departure.peak):.0f} Å"
    if departure.is_broad:
        what = "broad {} at {:.0f}–{:.0f} Å".format(feature.sign, *feature.rest)
        what += f", around {feature.line}" if feature.line else ""
    elif feature.line:
        what = f"{feature.sign} at {feature.line}, {place}"
    elif departure.strength > 0 and (beside := _strong_line_beside(departure.peak, picture)):
        what = f"excess beside {beside.name}, at {place}"
    else:
        what = f"unexpected {'emission' if departure.strength > 0 else 'absorption'} at {place}"
    return f"{what} ({feature.strength:.0f}σ)"


def _strong_line_beside(pixel: int, picture: Picture) -> Line | None:
    first, last = picture.grid.wavelength([pixel - WINGS, pixel + WINGS]).tolist()
    return picture.judged.population.lines.within(first, last, emission=True, broad=True) if picture.judged else None
