"""From counts to "fit" or "unfit". A rule fails a model only on evidence that chance would hardly ever give."""

from collections.abc import Iterator

from scipy.special import betaincinv

from broker.model import forgiving
from broker.model.fitness import Band, Check, PopulationCheck

FEWEST = 100  # spectra of a population that were not trained on, to call a model fit
CHANCE = 0.001  # that a count lies so far from its true share
NEAR = 0.1  # the share of ordinary spectra that should nearly alert
LEEWAY = 2  # the factor by which p-values may be too low. They may be too high by its square.
ODDITIES = 0.05  # the share of the spectra that may really be odd. They may all lie in one third.
MOST_BORROWED, MOST_SET_ASIDE, LEAST_CAUGHT = 0.2, 0.5, 0.4
FEWEST_LOST = 3  # of the marked spectra, since one near the threshold may go either way


def interval(count: int, total: int, tail: float = 0.025) -> tuple[float, float]:
    """Clopper and Pearson's limits for a share. Each is passed with a probability of `tail`."""
    low = betaincinv(count, total - count + 1, tail) if count else 0
    return float(low), float(betaincinv(count + 1, total - count, 1 - tail) if count < total else 1)


def is_forgiving(population: str | None) -> bool:
    """Whether it is one of the forgiving populations that ship with the package, for what a model never learnt."""
    return population in forgiving.NAMES


def concluded(populations: list[PopulationCheck], rate: float, marked: dict[str, str]) -> Check:
    own, spectra = [each for each in populations if not is_forgiving(each.name)], sum(p.spectra for p in populations)
    reasons = [*_coverage_faults(populations, spectra), *(fault for each in own for fault in _faults(each, rate))]
    present = [verdict for verdict in marked.values() if verdict != "absent"]
    if (lost := len(present) - present.count("novel")) >= FEWEST_LOST and 2 * lost > len(present):
        reasons.append(f"{lost} of the {len(present)} spectra that were marked interesting no longer alert")
    found = Check(
        verdict="unfit" if reasons else "fit",
        reasons=reasons,
        alert_rate=rate,
        spectra=spectra,
        populations=populations,
        marked=marked,
    )
    if reasons or (most := max((each.honesty[0].spectra for each in own), default=0)) >= FEWEST:
        return found
    seen = sum(each.trained_on for each in own)
    reason = f"it takes {FEWEST} spectra of one population, and there are {most}"
    reason += f" besides the {seen:,} that the model was trained on" * bool(seen)
    return found.model_copy(update={"verdict": "too_few", "reasons": [reason]})


def where(band: Band) -> str:
    """Such as "S/N 5 to 12"."""
    return "all" if band.by == "all" else f"{'S/N' if band.by == 'snr' else 'z'} {band.low:g} to {band.high:g}"


def _coverage_faults(populations: list[PopulationCheck], spectra: int) -> Iterator[str]:
    borrowed = [each for each in populations if is_forgiving(each.name)]
    if interval(count := sum(each.judged for each in borrowed), spectra, CHANCE)[0] > MOST_BORROWED:
        names = ", ".join(each.name for each in borrowed if each.judged)
        advice = "train on them, or give the --survey that it was trained with"
        yield f"it has no population for {count / spectra:.0%} of the spectra, which go to {names}: {advice}"
    if interval(count := spectra - sum(each.judged for each in populations), spectra, CHANCE)[0] > MOST_SET_ASIDE:
        _, reason = max((number, reason) for each in populations for reason, number in each.set_aside.items())
        yield f"it sets aside {count / spectra:.0%} of the spectra, most often for this reason: {reason}"


def _faults(population: PopulationCheck, rate: float) -> Iterator[str]:
    for band in population.honesty:  # Only the first that fails is named.
        name, quiet = population.name + f" at {where(band)}" * (band.by != "all"), band.spectra - band.alerts
        least, most = interval(band.near_misses, quiet, CHANCE)
        nearly = f"{band.near_misses / max(quiet, 1):.0%} of the spectra nearly alert, where {NEAR:.0%} should"
        if interval(band.alerts, band.spectra, CHANCE)[0] > LEEWAY * rate + ODDITIES * (1 if band.by == "all" else 3):
            yield f"{name} alerts on {band.alerts / band.spectra:.1%} of the spectra, where it promises {100 * rate:g}%"
        elif least > LEEWAY * NEAR:
            yield f"the p-values of {name} are too low: {nearly}"
        elif most < NEAR / LEEWAY**2 and band.by == "all":
            yield f"the p-values of {name} are too high, so it misses what it could find: {nearly}"
        else:
            continue
        break
    caught, planted = population.blatant
    if interval(caught, planted, CHANCE)[1] < LEAST_CAUGHT:
        yield f"{population.name} is blind: it catches {caught} of {planted} planted lines far above the noise"
