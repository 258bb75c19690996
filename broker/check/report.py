"""A check for people: a few lines, a table of the completeness, and one page that needs no other file."""

import csv
from base64 import b64encode
from collections.abc import Iterator
from importlib.resources import files
from io import StringIO

from broker.check.trials import SUPERNOVA
from broker.check.verdict import FEWEST, LEEWAY, NEAR, interval, is_forgiving, where
from broker.model.fitness import Check, Completeness, Honesty, PopulationCheck
from broker.support.extras import needs_extra
from broker.support.text import aligned

VERDICTS = {"fit": "Fit", "unfit": "Unfit", "too_few": "Too few spectra to tell"}
COLUMNS = ("phenomenon", "strength", "by", "low", "high", "planted", "alerted", "named")


def lines(check: Check, subject: str) -> Iterator[str]:
    yield f"{VERDICTS[check.verdict]}: {subject}."
    yield from (f"Because {reason}." for reason in check.reasons)
    yield from aligned([_cells(each, check.alert_rate) for each in check.populations])
    for each in check.populations:
        whole = each.honesty[0]
        is_many = whole.spectra >= FEWEST and interval(whole.alerts, whole.spectra)[0] > LEEWAY * check.alert_rate
        if (
            check.verdict == "fit" and is_many and not is_forgiving(each.name)
        ):  # Only these had their near misses tested.
            yield f"{each.name} alerts more than promised, but few others nearly alert: look for oddities or a fault."
        yield from (f"Set aside in {each.name}, {count:,}: {reason}." for reason, count in each.set_aside.items())
        if rows := [row for row in each.completeness if row.phenomenon == SUPERNOVA and row.by == "all"]:
            found = ", ".join(f"{row.named / row.planted:.0%} at {row.strength:g}" for row in rows)
            yield f"Supernovae named in {each.name}, of {rows[0].planted} at each strength: {found}."
    if check.marked:
        lost = [name for name, verdict in check.marked.items() if verdict not in ("novel", "absent")]
        kept, absent = (list(check.marked.values()).count(verdict) for verdict in ("novel", "absent"))
        yield f"Marked interesting: {kept} still alert, {len(lost)} do not, and {absent} are not among these spectra."
        yield from (f"  {name} is now {check.marked[name]}" for name in lost)


def table(check: Check) -> str:
    """As CSV. Recipes allow only plain names for populations and phenomena, so no cell needs guarding."""
    writer = csv.writer(text := StringIO(), lineterminator="\n")
    writer.writerow(("population", *COLUMNS))
    writer.writerows((p.name, *(getattr(row, c) for c in COLUMNS)) for p in check.populations for row in p.completeness)
    return text.getvalue()


def page(check: Check, subject: str) -> str:
    with needs_extra("view"):
        from jinja2 import Environment, StrictUndefined
    pages = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    pages.globals |= {"where": where, "alert_rate": _alert_rate, "plot": _plot, "near": NEAR}
    template = pages.from_string((files("broker.check") / "report.html").read_text("utf-8"))
    return template.render(
        check=check, title=f"{VERDICTS[check.verdict]}: {subject}", csv=b64encode(table(check).encode()).decode()
    )


def _cells(population: PopulationCheck, rate: float) -> dict[str, str]:
    whole, rows = population.honesty[0], [row for row in population.completeness if row.by == "all"]
    planted = sum(row.planted for row in rows)
    remark = " forgiving" if is_forgiving(population.name) else " too few" * (whole.spectra < FEWEST)
    return {
        "population": population.name,
        "spectra": f"{population.spectra:,}",
        "judged": f"{population.judged / population.spectra:.0%}",
        "trained on": f"{population.trained_on:,}",
        f"alerts ({100 * rate:g}% promised)": _alert_rate(whole) + remark if whole.spectra else "",
        "plantings caught": f"{sum(row.alerted for row in rows) / planted:.0%} of {planted:,}" if planted else "",
    }


def _alert_rate(band: Honesty) -> str:
    low, high = interval(band.alerts, band.spectra)
    return f"{band.alerts / max(band.spectra, 1):.1%} ({100 * low:.1f} to {100 * high:.1f})"


def _plot(rows: list[Completeness], by: str) -> str:
    """A panel for each kind, as base64 of an SVG: the share that alerts in each third, and the share that is named."""
    from broker.records.plot import FLUX, MATCH, MODEL, Plot

    kinds = list(dict.fromkeys(row.phenomenon for row in rows))
    figure = Plot(figsize=(10, 0.7 + 1.7 * (height := -(-len(kinds) // 5))), layout="constrained")
    for place, kind in enumerate(kinds, 1):
        axes, own = figure.add_subplot(height, 5, place), [row for row in rows if row.phenomenon == kind]
        whole = [row for row in own if row.by == "all"]
        strengths = [row.strength for row in whole]
        low, high = zip(*(interval(row.named, row.planted, 0.16) for row in whole), strict=True)
        axes.fill_between(strengths, low, high, color=FLUX, alpha=0.15, lw=0, label="named, ± 1σ")
        thirds = sorted({(row.low, where(row)) for row in rows if row.by == by})
        for (_, band), colour in zip(thirds, (MODEL, MATCH, "#1f4e8c"), strict=False):
            points = [(row.strength, row.alerted / row.planted) for row in own if where(row) == band]
            axes.plot([x for x, _ in points], [y for _, y in points], ".-", color=colour, lw=1.2, label=band)
        axes.set_title(kind.replace("_", " "), fontsize=10)
        axes.set(xscale="log", ylim=(-0.04, 1.04), yticks=(0, 0.5, 1), yticklabels=("0", "50%", "100%"))
        axes.set_xticks(strengths, map("{:g}".format, strengths))
        axes.tick_params(labelsize=8, labelleft=place % 5 == 1)
        axes.minorticks_off()
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper left", ncols=4, frameon=False, fontsize=9)
    figure.supxlabel("Strength: its peak, as a share of the host's median flux", fontsize=9)
    return b64encode(figure.image("svg")).decode()
