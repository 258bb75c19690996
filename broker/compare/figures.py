"""The report's pictures, each as a data URI. No sender's text is drawn in them."""

from base64 import b64encode
from collections.abc import Mapping, Sequence
from io import BytesIO

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from broker.compare.toy_study import TABLE_COMPONENTS, ToyStudy
from broker.support.arrays import Floats, Ints

BLUE, ORANGE, GREY, INK = "#1f6fb2", "#d55e00", "#b9c0c9", "#1d2733"
# As many as the paper's Figure 1 marks.
MARKED = 100
# Pixels averaged into the line that is drawn over a noisy spectrum.
SMOOTHING = 5

_style = rc_context(
    {
        "font.size": 9,
        "axes.titlesize": 10,
        "axes.titlelocation": "left",
        "axes.edgecolor": GREY,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "legend.frameon": False,
        "text.color": INK,
    }
)


@_style
def toy_points(study: ToyStudy) -> str:
    """Figure 1: which points each score ranks highest."""
    figure, (axes,) = _panels(1, 1, 9.6, 3.4)
    x, scores = study.points[:, 0], study.sweep[TABLE_COMPONENTS].scores
    axes.scatter(x, scores.log_probability, s=4, color=GREY, linewidths=0, label="All points")
    for label, values, colour in (("−log p", -scores.log_probability, ORANGE), ("Eq. 13", scores.score, BLUE)):
        top = np.argsort(-values)[:MARKED]
        label = f"Top {MARKED} by {label}: {study.novel[top].sum()} are novelties"
        axes.scatter(x[top], scores.log_probability[top], s=22, color=colour, linewidths=0, label=label)
    axes.set(xlabel="x", ylabel="log p(x)")
    axes.legend(loc="upper left")
    return _uri(figure)


@_style
def toy_sweeps(studies: Sequence[ToyStudy]) -> str:
    """Figures 2 and 3: r_pb against K."""
    figure, panels = _panels(1, len(studies), 4.8, 3.4)
    for axes, study in zip(panels, studies, strict=True):
        sizes, fits = list(study.sweep), study.sweep.values()
        axes.axhline(0, color=GREY, linewidth=0.6)
        axes.plot(sizes, [fit.fisher for fit in fits], "o-", color=BLUE, markersize=4, label="Eq. 13")
        axes.plot(sizes, [fit.improbability for fit in fits], "s-", color=ORANGE, markersize=4, label="−log p")
        published = study.table["Eq. 13"].published
        axes.plot(
            TABLE_COMPONENTS, published, "D", color=INK, fillstyle="none", markersize=9, label="Eq. 13, published"
        )
        axes.set(title=study.toy.name, xscale="log", xlabel="Components, K", ylabel="$r_{pb}$", ylim=(-1.08, 1.12))
        axes.set_xticks(sizes, map(str, sizes))
        axes.minorticks_off()
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return _uri(figure)


@_style
def maps(places: Mapping[int, Floats], marked: Mapping[str, Ints], columns: int) -> str:
    """Figures 4 and 10: one panel for each title, with its spectra picked out."""
    figure, panels = _panels(-(-len(marked) // columns), columns, 9.6 / columns, 7.6 / columns)
    everything = np.array(list(places.values()))
    for axes in panels:
        axes.set_axis_off()
    for axes, (title, chosen) in zip(panels, marked.items(), strict=False):
        axes.scatter(everything[:, 0], everything[:, 1], s=3, color=GREY, linewidths=0)
        picked = np.array([places[spectrum] for spectrum in chosen])
        axes.scatter(picked[:, 0], picked[:, 1], s=14, color=ORANGE, linewidths=0.3, edgecolors="white")
        axes.set_title(title)
    return _uri(figure)


@_style
def spectrum(wavelength: Floats, flux: Floats, typical: Floats) -> str:
    """One spectrum over the typical one. The scale turns logarithmic, so that lines do not flatten the continuum."""
    figure, (axes,) = _panels(1, 1, 4.8, 1.9)
    smooth = np.convolve(flux, np.full(SMOOTHING, 1 / SMOOTHING), "same")
    edge = slice(SMOOTHING, -SMOOTHING)
    axes.plot(wavelength, flux, color=GREY, linewidth=0.3)
    axes.plot(wavelength, typical, color=ORANGE, linewidth=0.5, alpha=0.6)
    axes.plot(wavelength[edge], smooth[edge], color=INK, linewidth=0.5)
    axes.set_yscale("symlog", linthresh=3, linscale=2)
    axes.set_yticks(ticks := [-10, -2, -1, 0, 1, 2, 3, 10, 100, 1000], map(str, ticks))
    low, high = min(np.nanpercentile(flux, 0.5), 0), max(np.nanmax(flux) * 1.05, 2)
    axes.set(xlim=wavelength[[0, -1]], ylim=(low, high))
    return _uri(figure)


def _panels(rows: int, columns: int, width: float, height: float) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(columns * width, rows * height), layout="constrained")
    return figure, list(figure.subplots(rows, columns, squeeze=False).flat)


def _uri(figure: Figure) -> str:
    figure.savefig(picture := BytesIO(), format="webp", dpi=170, pil_kwargs={"quality": 88})
    return "data:image/webp;base64," + b64encode(picture.getvalue()).decode()
