"""Whether one version may take another's place, and which of two is the better."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np
from scipy.stats import fisher_exact

from broker import planting
from broker.check.trials import Host, Kind, Trial, kinds_for, run_trials
from broker.check.verdict import CHANCE, is_forgiving
from broker.model.fitness import Check
from broker.model.frozen import Model
from broker.model.store.registry import Registry
from broker.spectra.spectrum import Spectrum
from broker.support.errors import BrokerError

SNR, COPIES = 10, 25  # of a population's mean spectrum, for each kind of thing that is planted in it
FAR_LESS = 0.6
CLEAR_SIGMAS = 3


def objections(registry: Registry, version: str) -> list[str]:
    """Why a version should not be promoted. A current version that is lost or damaged is no reason."""
    new, old = registry.load(version), None
    with suppress(BrokerError):
        old = registry.load()
    if old and old.version == new.version:
        return []
    stored = new.manifest.check
    unfit = stored.reasons if stored and stored.verdict == "unfit" else []
    return [*(f"it is unfit for its own spectra: {reason}" for reason in unfit), *(_losses(old, new) if old else ())]


def _losses(old: Model, new: Model) -> Iterator[str]:
    """Each version is tried on its own mean spectra at one S/N, so a night of fainter objects counts as no loss."""
    ours, theirs = (dict(zip(model.populations, model.specimens(), strict=True)) for model in (old, new))
    for name, specimen in ours.items():
        (found,) = new.assess([specimen])
        if found.verdict not in ("normal", "novel") or is_forgiving(found.population):
            yield f"it lacks the population {name}"
            continue
        kinds = kinds_for(old, specimen.spectral_class)
        before, after = _tried(old, specimen, kinds), _tried(new, theirs[str(found.population)], kinds)
        if loss := _loss([each.alerted for each in before], [each.alerted for each in after]):
            yield f"in {name} it catches {loss} of what is planted"
            continue
        lost = [
            f"{kind.name} ({loss})"
            for kind in kinds
            if (loss := _loss(*([t.named for t in each if t.phenomenon == kind.name] for each in (before, after))))
        ]
        if lost:
            yield f"in {name} it names far fewer of the planted {', '.join(lost)}"


def _tried(model: Model, mean: Spectrum, kinds: list[Kind]) -> list[Trial]:
    rng, rate = np.random.default_rng(0), model.manifest.recipe.alert_rate
    exact = mean.model_copy(update={"ivar": mean.ivar * 1e6})
    hosts = [Host(planting.noisier(exact, SNR, rng), SNR, mean.redshift or 0) for _ in range(COPIES)]
    return [trial for kind in kinds for trial in run_trials(model, rate, kind, hosts, rng)]


def _loss(before: list[bool], after: list[bool]) -> str | None:
    table = [[sum(each), len(each) - sum(each)] for each in (before, after)]
    far_less = sum(after) < FAR_LESS * sum(before) and fisher_exact(table, alternative="greater").pvalue < CHANCE
    return f"{np.mean(after):.0%} instead of {np.mean(before):.0%}" if far_less else None


def better(checks: dict[str, Check]) -> tuple[str | None, str]:
    """The better of two versions that were checked on the same spectra at one alert rate, if any, and why."""
    fit = [version for version, each in checks.items() if each.verdict == "fit"]
    if len(fit) < len(checks):
        words = {"unfit": "is unfit", "too_few": "cannot be checked on these spectra"}
        faults = [f"{v} {words[each.verdict]}: {each.reasons[0]}" for v, each in checks.items() if v not in fit]
        decided = fit and all(each.verdict != "too_few" for each in checks.values())
        return fit[0] if decided else None, "; ".join(faults)
    rows = [[row for p in each.populations for row in p.completeness if row.by == "all"] for each in checks.values()]
    if not (shared := set.intersection(*({row.phenomenon for row in each} for each in rows))):
        return None, "too few spectra are normal to plant anything in"
    # Planted and alerted, by version and kind. Each kind weighs the same, however often it was planted.
    counts = [[np.sum([(r.planted, r.alerted) for r in each if r.phenomenon == k], 0) for k in shared] for each in rows]
    planted, alerted = np.transpose(counts, (2, 0, 1))
    shares = alerted / planted
    old, new = shares.mean(axis=1)
    clear = abs(new - old) > CLEAR_SIGMAS * np.sqrt((shares * (1 - shares) / planted).sum()) / len(shared)
    why = f"both are fit, and {fit[0]} catches {old:.0%} of what is planted and {fit[1]} {new:.0%}"
    return fit[int(new > old)] if clear else None, why
