"""Draws the manual's figures, from the shipped spectra, the starter model and the simulator."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from broker import FisherDetector, planting
from broker.demo.cast import real_spectra
from broker.detect.changes.alerts import changed_alert
from broker.detect.changes.compact import compact
from broker.detect.changes.history import Judge
from broker.model.store.starter import starter_model
from broker.model.training.trainer import train
from broker.records.epoch import Epoch
from broker.records.plot import FAINT, FLUX, MATCH, MODEL
from broker.spectra.simulate import simulate
from broker.spectra.spectrum import Spectrum

REAL = {spectrum.metadata["real"]: spectrum for spectrum in real_spectra()}
FAMILY_LINE, FAULT_LINE = 5450, 7000  # Å, at rest and as observed


def blank(width: float, height: float) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(width, height), layout="constrained")
    axes = figure.subplots()
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


def misfit() -> Figure:
    figure = starter_model().assess(REAL["a galaxy with an apparent supernova"]).plot(titled=False)
    (match,) = (line for line in figure.axes[0].lines if line.get_label() == "with the match")
    match.remove()  # It would hide the spectrum. The lower panel shows it too.
    return figure


def transient() -> Figure:
    return starter_model().assess(REAL["SN 2001da, sent with no redshift"]).plot(titled=False)


def changed() -> Figure:
    names = "a changing-look quasar in 2001", "the same quasar in 2021"
    earlier, later = (Epoch.decode(compact(REAL[name])) for name in names)
    return changed_alert(Judge(0.01).judge(later, [earlier]), [earlier, later], "").plot(titled=False)


def p_value() -> Figure:
    tail = starter_model().populations["sdss-galaxy"].misfit.general.tail
    beyond = tail.scores[-1] + tail.scale * np.linspace(0, 6)
    example = np.interp(-np.log(0.001), -tail.log_p(beyond), beyond)
    figure, axes = blank(7, 3.6)
    axes.plot(tail.scores, np.exp(tail.log_shares), ".", color=FLUX, markersize=4, label="counted in training")
    axes.plot(beyond, np.exp(tail.log_p(beyond)), "--", color=MODEL, label="the fitted tail")
    axes.set(yscale="log", xlabel="Score in the general test", ylabel="Share of galaxies that score higher")
    (left, _), (bottom, _) = axes.get_xlim(), axes.get_ylim()
    axes.plot([example, example, left], [bottom, 0.001, 0.001], color=MATCH, scalex=False, scaley=False)
    axes.text(example, 0.0008, "A new spectrum with this score has p = 0.001  ", color=MATCH, ha="right", va="top")
    axes.legend(frameon=False)
    return figure


def with_line(spectrum: Spectrum, observed: float) -> Spectrum:
    strength = 3.5 / planting.signal_to_noise(spectrum)
    return planting.with_lines(spectrum, [observed], [strength], 120, np.random.default_rng(0))


def pile_up() -> Figure:
    model, night = train(simulate(800, seed=1)), list(simulate(600, seed=2))
    family = [with_line(each, FAMILY_LINE * (1 + each.redshift)) for each in night[:25]]
    faulty = [with_line(each, FAULT_LINE) for each in night[25:50]]
    figure, axes = blank(8, 3.8)
    for spectra, label, style in [
        (night[50:], "ordinary", {"color": FAINT, "s": 6, "alpha": 0.5}),
        (family, f"a family: {FAMILY_LINE} Å at rest", {"color": MATCH, "s": 18}),
        (faulty, f"a fault: {FAULT_LINE} Å as observed", {"color": MODEL, "s": 22, "marker": "x"}),
    ]:
        peaks = [(each.residual_wavelength, each.redshift) for each in model.assess(spectra)]
        axes.scatter(*np.array(peaks, float).T, label=label, **style)
    axes.set(xlabel="Rest wavelength of each spectrum's strongest narrow residual (Å)", ylabel="Redshift")
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    return figure


def fisher() -> Figure:
    rng = np.random.default_rng(0)
    family, lone = (2.0, 1.2), (-5.0, 2.5)
    X = np.concatenate([rng.normal(size=(3000, 2)), rng.normal(family, 0.01, (100, 2)), [lone]])
    scores = FisherDetector(n_components=20, random_state=0).fit(X).anomaly_score(X)
    top = scores >= np.sort(scores)[-100]
    figure, axes = blank(6, 3.6)
    axes.scatter(*X[~top].T, color=FAINT, s=5, alpha=0.5)
    axes.scatter(*X[top].T, color=MODEL, s=14, label="the 100 highest scores")
    arrow = {"arrowstyle": "->", "shrinkB": 5}
    axes.annotate("a tight family of 100", family, (2.2, 3.0), arrowprops=arrow)
    axes.annotate("a lone outlier", lone, (-5.0, 0.9), arrowprops=arrow)
    axes.set(aspect="equal", xticks=[], yticks=[], xlim=(-5.8, 5.8))
    axes.legend(loc="lower left")
    return figure


if __name__ == "__main__":
    for draw in (misfit, transient, changed, p_value, pile_up, fisher):
        draw().savefig(Path(__file__).with_name(f"{draw.__name__.replace('_', '-')}.png"), dpi=90)
