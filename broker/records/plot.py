"""A preview as a Matplotlib figure, for notebooks and shortlists."""

from collections.abc import Sequence
from io import BytesIO
from textwrap import fill

import numpy as np

from broker.records.framing import left_out_words, whole_view
from broker.records.labels import line_labels
from broker.records.preview import Feature, Preview
from broker.support.extras import needs_extra
from broker.support.text import printable

with needs_extra("view"):
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


FLUX, MODEL, MATCH, FAINT = "#2b3440", "#e8590c", "#0b8a7a", "#5b6675"
LEFT_OUT = "#b4bcc8"
SHADES = {"excess": "#fabe144d", "deficit": "#288ceb33"}
LABEL_ROOM = 0.014
"""The least distance between two line names, as a share of the plot's width."""
LEAST_SHADE = 0.006
"""The least width of a shaded range, likewise. A narrower one would hide behind its own line."""


class Plot(Figure):
    """A figure that a notebook shows without pyplot."""

    def _repr_png_(self) -> bytes:
        return self.image("png")

    def image(self, format: str) -> bytes:
        file = BytesIO()
        self.savefig(file, format=format)
        return file.getvalue()


def plot(
    preview: Preview,
    features: Sequence[Feature] = (),
    title: str = "",
    names: tuple[str, str] = ("spectrum", "model"),
) -> Plot:
    """The spectrum over its model, and their difference below. Features are shaded, and lines named."""
    figure = Plot(figsize=(10, 4.6))
    margins = {"left": 0.07, "right": 0.99, "top": 0.8 if title else 0.87, "bottom": 0.19, "hspace": 0.06}
    panels = [3, 1] if preview.model else [1]
    axes = figure.subplots(len(panels), sharex=True, squeeze=False, height_ratios=panels, gridspec_kw=margins)[:, 0]
    wavelength, flux, noise = (np.array(each, float) for each in (preview.wavelength, preview.flux, preview.noise))
    view = whole_view(preview, features)
    axes[0].plot(wavelength, flux, color=FLUX, linewidth=0.7, label=names[0])
    if preview.model:
        model = np.where(np.isnan(flux), np.nan, preview.model)
        axes[0].plot(wavelength, model, color=MODEL, linewidth=0.9, label=names[1], zorder=3)
        axes[1].fill_between(wavelength, -noise, noise, color=FAINT, alpha=0.25, linewidth=0, label="±1σ noise")
        axes[1].plot(wavelength, flux - model, color=FLUX, linewidth=0.7)
        if preview.component:
            axes[0].plot(wavelength, model + preview.component, color=MATCH, linewidth=0.9, label="with the match")
            axes[1].plot(wavelength, preview.component, color=MATCH, linewidth=0.9)
        axes[1].set(ylabel="Residual", ylim=view.lower)
    for number, stretch in enumerate(each for each in preview.left_out if each.flux):
        faint = np.array(stretch.flux, float)
        axes[0].plot(stretch.wavelength, faint, color=LEFT_OUT, linewidth=0.7, label=None if number else "not judged")
    axes[0].set(ylabel="Flux / median", xlim=view.span, ylim=view.upper)
    note = fill(printable(left_out_words(preview)), 165, max_lines=3)
    figure.text(margins["left"], 0.085, note, color=FAINT, fontsize=7, va="top", parse_math=False)
    figure.legend(
        loc="lower right",
        bbox_to_anchor=(1, 0.08),
        ncols=5,
        fontsize=8,
        columnspacing=1,
        handlelength=1.2,
        frameon=False,
    )
    figure.align_ylabels()
    axes[-1].set_xlabel(f"{preview.frame.capitalize()} wavelength (Å)", loc="left")
    for panel in axes:
        panel.spines[["top", "right"]].set_visible(False)
        for feature in features:
            pad = max(0, LEAST_SHADE * np.ptp(wavelength) - np.ptp(feature.rest)) / 2
            panel.axvspan(feature.rest[0] - pad, feature.rest[1] + pad, color=SHADES[feature.sign], linewidth=0)
    labels = line_labels(preview)
    _name_lines(
        axes[0],
        [*((*line, MATCH) for line in preview.lines), *((name, at, FAINT) for name, at, weak in labels if not weak)],
    )
    figure.suptitle(printable(title), x=margins["left"], ha="left", fontsize=10, parse_math=False)
    return figure


def _name_lines(axes: Axes, labels: Sequence[tuple[str, float, str]]) -> None:
    """Each has a name, a wavelength and a colour. One that would crowd an earlier one is left out."""
    (first, last), taken = axes.get_xlim(), list[float]()
    place = {"transform": axes.get_xaxis_transform(), "rotation": 90, "ha": "center", "va": "bottom"}
    for name, wavelength, colour in labels:
        clear = all(abs(wavelength - other) > LABEL_ROOM * (last - first) for other in taken)
        if clear and first < wavelength < last:
            taken.append(wavelength)
            axes.axvline(wavelength, color=colour, alpha=0.4, linewidth=0.6, linestyle=":", zorder=0)
            axes.text(wavelength, 1.01, name, color=colour, fontsize=8, parse_math=False, **place)  # type: ignore[arg-type]
