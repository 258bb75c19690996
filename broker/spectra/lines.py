"""The spectral lines of ordinary objects of each class, as vacuum wavelengths in Å."""

from typing import NamedTuple

from broker.spectra.classes import QSO, STAR
from broker.support.settings import Settings

LIGHT_KM_S = 299_792.458


class Line(NamedTuple):
    name: str
    wavelength: float


H_ALPHA = Line("Hα", 6564.6)
STRONG_EMISSION = (
    Line("[O II]", 3728.5),
    Line("Hβ", 4862.7),
    Line("[O III]", 4960.3),
    Line("[O III]", 5008.2),
    Line("[N II]", 6549.9),
    H_ALPHA,
    Line("[N II]", 6585.3),
    Line("[S II]", 6718.3),
    Line("[S II]", 6732.7),
)
WEAK_EMISSION = (
    Line("[Ne V]", 3426.9),
    Line("H12", 3751.2),
    Line("H11", 3771.7),
    Line("H10", 3799.0),
    Line("H9", 3836.5),
    Line("[Ne III]", 3869.9),
    Line("H8", 3890.2),
    Line("[Ne III]", 3968.6),
    Line("Hε", 3971.2),
    Line("He I", 4027.3),
    Line("[S II]", 4069.8),
    Line("Hδ", 4102.9),
    Line("Hγ", 4341.7),
    Line("[O III]", 4364.4),
    Line("He I", 4472.7),
    Line("[Fe III]", 4659.4),
    Line("He II", 4687.0),
    Line("[N I]", 5200.5),
    Line("He I", 5877.2),
    Line("[O I]", 6302.0),
    Line("[S III]", 6313.8),
    Line("[O I]", 6365.5),
    Line("He I", 6680.0),
    Line("He I", 7067.1),
    Line("[Ar III]", 7137.8),
    Line("[O II]", 7322.0),
    Line("[O II]", 7332.2),
    Line("[Ar III]", 7753.2),
    Line("[S III]", 9071.1),
)
ABSORPTION = (
    Line("Fe II", 2586.6),
    Line("Fe II", 2600.2),
    Line("Mg II", 2796.4),
    Line("Mg II", 2803.5),
    Line("Mg I", 2853.0),
    Line("Ca II K", 3934.8),
    Line("Ca II H", 3969.6),
    Line("Hδ", 4102.9),
    Line("G band", 4305.5),
    Line("Hγ", 4341.7),
    Line("Fe I", 4384.8),
    Line("Hβ", 4862.7),
    Line("Mg b", 5174.1),
    Line("Mg b", 5185.0),
    Line("Fe I", 5271.0),
    Line("Na D", 5891.6),
    Line("Na D", 5897.6),
    H_ALPHA,
    Line("Ca II", 8500.4),
    Line("Ca II", 8544.4),
    Line("Ca II", 8664.5),
)


class LineList(Settings):
    """Where ordinary objects of one kind have features. Each population stores its own."""

    strong_emission: tuple[Line, ...] = ()
    weak_emission: tuple[Line, ...] = ()
    broad_emission: tuple[Line, ...] = ()
    """Lines that may have wide wings."""
    broad_wings_km_s: float = 3100
    absorption: tuple[Line, ...] = ()
    forest_below: float = 0
    """Bluer than this, gas along the line of sight absorbs at random, so narrow features mean nothing."""
    troughs_below: float = 0
    """Bluer than this, the object itself may have deep, flat troughs, which are no faults of the detector."""
    features_anywhere: bool = False
    """Whether narrow dips and broad bumps may be real at any wavelength, so that neither is taken for a fault.

    Deep troughs are then ordinary too, so they do not count in the slack for broad features.
    """

    @property
    def emission(self) -> tuple[Line, ...]:
        return tuple(dict.fromkeys(self.broad_emission + self.strong_emission + self.weak_emission))

    def within(self, first: float, last: float, *, emission: bool, broad: bool = False) -> Line | None:
        """The line nearest the middle of a rest-frame range. Likelier lines, for that sign and width, come first."""
        choices = [self.broad_emission, self.strong_emission] if emission else [self.absorption]
        if not broad:
            choices += [self.weak_emission, self.absorption] if emission else [self.strong_emission]
        for lines in choices:
            if inside := [line for line in lines if first <= line.wavelength <= last]:
                return min(inside, key=lambda line: abs(line.wavelength - (first + last) / 2))
        return None


GALAXY_LINES = LineList(
    strong_emission=STRONG_EMISSION, weak_emission=WEAK_EMISSION, broad_emission=(H_ALPHA,), absorption=ABSORPTION
)
QUASAR_LINES = LineList(
    strong_emission=STRONG_EMISSION,
    weak_emission=(Line("[Ne V]", 3426.9), Line("[Ne III]", 3869.9), Line("[O III]", 4364.4)),
    broad_emission=(
        Line("Lyα", 1215.7),
        Line("N V", 1240.8),
        Line("Si IV", 1399.4),
        Line("C IV", 1549.5),
        Line("He II", 1640.4),
        Line("C III]", 1908.7),
        Line("Mg II", 2799.1),
        Line("Hγ", 4341.7),
        Line("Hβ", 4862.7),
        H_ALPHA,
    ),
    broad_wings_km_s=4000,
    forest_below=1260,
    troughs_below=1560,
    features_anywhere=True,
)
_BALMER = (Line("H9", 3836.5), Line("H8", 3890.2), Line("Hδ", 4102.9), Line("Hγ", 4341.7), Line("Hβ", 4862.7), H_ALPHA)
STAR_LINES = LineList(
    # Cool dwarfs have active chromospheres.
    weak_emission=(Line("Ca II K", 3934.8), Line("Ca II H", 3969.6), *_BALMER[2:]),
    absorption=(*_BALMER[:2], *(line for line in ABSORPTION if line.wavelength > 3700)),
)


def lines_of(spectral_class: str | None) -> LineList:
    """The list that a new population of the class gets."""
    return {QSO: QUASAR_LINES, STAR: STAR_LINES}.get(spectral_class or "", GALAXY_LINES)
