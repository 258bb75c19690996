"""What became of the demo's spectra, in a few lines."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from broker.demo.rehearsal import Outcome
from broker.records.alert import Alert
from broker.records.assessment import Assessment, Flag
from broker.records.printed import one_line
from broker.spectra.classes import class_name, noun
from broker.spectra.spectrum import Spectrum
from broker.support.text import printable, tally

MOST_NOVEL = 8


def account_of_cast(outcome: Outcome, real: Sequence[Spectrum]) -> Iterator[str]:
    """For the demo's own spectra, whose truth is known. A paragraph begins with a line feed."""
    alerts = {alert.spectrum_id: alert for alert in outcome.alerts if not (alert.group or alert.change)}
    scores = {score.spectrum_id: score for score in outcome.scores}
    yield "\nReal spectra, most from SDSS, judged by the starter model:"
    for spectrum in real:
        score, alert = scores.get(spectrum.spectrum_id), alerts.get(spectrum.spectrum_id)
        story = _headline(alert) if alert else _why_no_alert(score) if score else None
        yield _row(str(spectrum.metadata["real"]), score.verdict if score else "rejected", story)
    yield "\nSimulated spectra, and how many of each sort alerted:"
    for name, members in _by_truth(outcome.scores).items():
        raised = [alerts[score.spectrum_id] for score in members if score.spectrum_id in alerts]
        best = min(raised, key=lambda alert: alert.p_value, default=None)
        story = "About 1% alert by chance" if name.startswith("ordinary") else _headline(best) if best else None
        yield _row(name, f"{len(raised)} of {len(members)}", story)
    yield from _groups_and_changes(outcome.alerts)
    yield from _totals(outcome)


def account_of_files(outcome: Outcome) -> Iterator[str]:
    singles = sorted((alert for alert in outcome.alerts if not (alert.group or alert.change)), key=lambda a: a.p_value)
    if singles:
        yield f"\nThe most novel of {len(singles):,}. About 1% of ordinary spectra alert, and a smaller p is stranger:"
        yield from (f"  {one_line(alert)}" for alert in singles[:MOST_NOVEL])
    yield from _groups_and_changes(outcome.alerts)
    yield from _totals(outcome)


def _by_truth(scores: Sequence[Assessment]) -> dict[str, list[Assessment]]:
    """The simulated ones, by what was planted in what."""
    sorts = defaultdict(list)
    for score in scores:
        if planted := score.metadata.get("planted"):
            host = noun(class_name(score.spectral_class) or "")
            sorts[f"planted {planted} in a {host}".replace("_", " ")].append(score)
        elif "real" not in score.metadata:
            sorts["ordinary galaxies, quasars and stars"].append(score)
    return dict(sorted(sorts.items(), reverse=True))


def _groups_and_changes(alerts: Sequence[Alert]) -> Iterator[str]:
    if groups := [alert for alert in alerts if alert.group]:
        yield "\nGroups, found by watch:"
        yield from (_row(f"{a.group.size:,} spectra", a.kind, _headline(a)) for a in groups[:MOST_NOVEL] if a.group)
    if changes := sorted((alert for alert in alerts if alert.change), key=lambda alert: alert.p_value):
        yield "\nObjects that changed, found by track:"
        for alert in changes[:MOST_NOVEL]:
            name = (
                f"the real {noun(class_name(alert.spectral_class) or '')}"
                if "real" in alert.metadata
                else alert.spectrum_id
            )
            yield _row(name, alert.kind, alert.summary)


def _totals(outcome: Outcome) -> Iterator[str]:
    total, rejected = outcome.verdicts.total(), outcome.verdicts["rejected"]
    yield f"\nIn: {total:,} spectra. Out: {total - rejected:,} scores, {rejected:,} rejected."
    yield f"Alerts: {tally(Counter(alert.kind for alert in outcome.alerts).most_common()) or 'none'}."


def _headline(alert: Alert) -> str:
    return alert.summary.partition(";")[0]


def _why_no_alert(score: Assessment) -> str | None:
    found = score.match and Flag.REDSHIFT_FOUND in score.flags and f"Its redshift was found: {score.match.redshift}"
    return score.reason or found or None


def _row(name: str, verdict: str, story: str | None) -> str:
    return printable(f"  {name:<38}{verdict:<14}{story or ''}".rstrip())
