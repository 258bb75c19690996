"""A phenomenon is data: a list of lines, or a set of example spectra. A recipe can add its own to those here."""

from typing import Annotated, Literal, NamedTuple, Self

from pydantic import Field, PositiveFloat, StringConstraints, model_validator

from broker.spectra.classes import GALAXY, QSO, STAR, ClassName
from broker.support.settings import Settings

UNEXPLAINED, WRONG_REDSHIFT, BROAD_LINES = "unexplained", "wrong_redshift", "broad_lines"
SUPERNOVAE = "supernovae"  # the shipped set of examples whose search is learnt
ANY_REDSHIFT = (-100_000.0, 540_000.0)  # km/s: from a blueshift of 0.72 in 1 + z to a redshift of 6 in it


class PatternLine(NamedTuple):
    name: str
    wavelength: PositiveFloat
    height: float = 1
    """Roughly, beside the pattern's other lines. Absorption is negative."""


class Phenomenon(Settings):
    """Several may share a name, as different signs of one thing."""

    name: Annotated[str, StringConstraints(pattern=r"^[a-z][a-z0-9_]{0,39}$")]
    label: str | None = Field(default=None, max_length=80)
    """What an alert's summary calls it. By default, its name."""
    classes: tuple[ClassName, ...] = (GALAXY,)
    """The objects in which it may show."""
    share: float = Field(default=0.05, ge=0, lt=1)
    """The share of the alerts that a search for it may raise. With none, it only names the alerts of other tests."""
    weight: float = Field(default=0, ge=0)
    """With no share of its own, its weight among the statistics of the general test."""
    frame: Literal["object", "observer"] = "object"
    velocities_km_s: tuple[float, float] = (-300, 300)
    """Where it may lie in that frame, as c times the logarithm of the ratio of wavelengths."""
    least_velocity_km_s: float = Field(default=0, ge=0)
    """Anything slower is the object itself."""
    least_light_share: float = Field(default=0, ge=0, le=1)
    """A fainter match is more likely chance."""
    brings_weak_lines: float = Field(default=0, ge=0)
    """Known narrow lines come with it, of about this share of the height of the object's strong ones."""

    lines: tuple[PatternLine, ...] = ()
    widths_km_s: tuple[PositiveFloat, PositiveFloat] = (60, 400)
    """The least and the most σ of its lines."""
    one_line_is_enough: bool = False
    must_rival_one_of: tuple[PatternLine, ...] = ()
    """Lines of the object, each with the share of its height that the pattern's second strongest line must reach."""
    otherwise: str = UNEXPLAINED
    """The name that it gets if it rivals none of them."""

    spectra: str | None = None
    """A folder of example spectra, or a set of the shipped library."""
    sharp_features: bool = False
    """Whether the examples are deep and fine enough for their narrow lines to be matched too."""
    blended: int = Field(default=1, ge=1, le=8)
    """How many examples may be added together to match one that is like none of them."""
    leeway_km_s: float = Field(default=0, ge=0, le=5000)
    """How far to either side of the examples' its features may lie, as those of faster or slower ejecta do."""
    rare_types: tuple[str, ...] = ()
    """Types among the examples that are so much rarer than the others that they need more evidence."""
    rivals: tuple[str, ...] = ()
    """Phenomena with broad lines that look like its examples, and must fit worse for its search to count."""

    @model_validator(mode="after")
    def _sound(self) -> Self:
        if bool(self.lines) == bool(self.spectra):
            raise ValueError("a phenomenon has either lines or spectra")
        if self.name in (UNEXPLAINED, WRONG_REDSHIFT):
            raise ValueError(f"the name {self.name} is taken")
        if self.velocities_km_s[0] > self.velocities_km_s[1] or self.widths_km_s[0] > self.widths_km_s[1]:
            raise ValueError("give the lower end of a range first")
        if self.lines and not all(line.height for line in self.lines):
            raise ValueError("a line's height cannot be 0")
        if len(self.lines) == 1 and not self.one_line_is_enough:
            raise ValueError("a phenomenon of a single line needs one_line_is_enough = true")
        if (
            self.spectra
            and self.is_searched_for
            and (self.frame != "object" or max(map(abs, self.velocities_km_s)) > 1000)
        ):
            raise ValueError("example spectra are searched for only at the object's redshift: set share = 0")
        return self

    @property
    def is_searched_for(self) -> bool:
        return bool(self.share or self.weight)

    @property
    def words(self) -> str:
        return self.label or self.name.replace("_", " ")

    @property
    def is_learnt(self) -> bool:
        return self.spectra == SUPERNOVAE

    @property
    def statistic(self) -> str:
        """The name under which its search stands among the statistics."""
        return f"search.{self.name}"

    @property
    def is_at_rest(self) -> bool:
        """Whether its lines may lie at their own wavelengths in the object's frame."""
        low, high = self.velocities_km_s
        return self.frame == "object" and low < 0 < high and not self.least_velocity_km_s

    @property
    def has_own_redshift(self) -> bool:
        """Whether it is another object, whose redshift says more than its velocity does."""
        return max(map(abs, self.velocities_km_s)) > 10_000


def _lines(*rows: tuple[str, float, float]) -> tuple[PatternLine, ...]:
    return tuple(PatternLine(*row) for row in rows)


_NEBULAR = _lines(
    ("[O II]", 3728.5, 0.9),
    ("[Ne III]", 3869.9, 0.06),
    ("Hδ", 4102.9, 0.08),
    ("Hγ", 4341.7, 0.15),
    ("Hβ", 4862.7, 0.35),
    ("[O III]", 4960.3, 0.3),
    ("[O III]", 5008.2, 0.9),
    ("[N II]", 6549.9, 0.12),
    ("Hα", 6564.6, 1.2),
    ("[N II]", 6585.3, 0.4),
    ("[S II]", 6718.3, 0.2),
    ("[S II]", 6732.7, 0.15),
)

PROVIDED = (
    Phenomenon(name="supernova", spectra=SUPERNOVAE, share=0.16, velocities_km_s=(0, 0)),
    Phenomenon(
        name="second_galaxy",
        label="a second galaxy",
        classes=(GALAXY, STAR),
        share=0.1,
        lines=_NEBULAR,
        widths_km_s=(60, 250),
        velocities_km_s=ANY_REDSHIFT,
        least_velocity_km_s=1500,
    ),
    Phenomenon(
        name="second_galaxy",
        label="a second galaxy",
        share=0,
        spectra="passive_galaxies",
        sharp_features=True,
        velocities_km_s=(-100_000, 150_000),
        least_velocity_km_s=1000,
    ),
    Phenomenon(
        name="coronal_lines",
        label="coronal lines",
        classes=(GALAXY, QSO),
        share=0.04,
        # An ordinary active nucleus has these lines too, at a few hundredths of its [O III].
        must_rival_one_of=_lines(("[O III]", 5008.2, 0.08), ("[N II]", 6585.3, 0.25)),
        otherwise="active_nucleus",
        lines=_lines(
            ("[Ne V]", 3426.9, 1),
            ("[Fe VII]", 3760.0, 0.8),
            ("[Ar XIV]", 4413.8, 0.55),
            ("He II", 4687.0, 0.6),
            ("[Fe VII]", 5160.3, 0.55),
            ("[Fe XIV]", 5304.3, 0.8),
            ("[Fe VII]", 5722.3, 0.7),
            ("[Fe VII]", 6088.7, 1),
            ("[Fe X]", 6376.3, 1),
            ("[S XII]", 7613.1, 0.55),
            ("[Fe XI]", 7894.0, 0.8),
        ),
    ),
    Phenomenon(
        name=BROAD_LINES,
        label="broad emission lines",
        share=0,
        weight=2,
        lines=_lines(
            ("Mg II", 2799.1, 0.6),
            ("Hδ", 4102.9, 0.08),
            ("Hγ", 4341.7, 0.15),
            ("Fe II", 4570, 0.05),
            ("He II", 4687.0, 0.05),
            ("Hβ", 4862.7, 0.33),
            ("Fe II", 5250, 0.05),
            ("He I", 5877.2, 0.05),
            ("Hα", 6564.6, 1),
        ),
        widths_km_s=(450, 6000),
        brings_weak_lines=0.025,
        velocities_km_s=(-4000, 4000),
        one_line_is_enough=True,
    ),
    Phenomenon(
        name=BROAD_LINES,
        label="an active nucleus with broad lines",
        share=0,
        spectra="quasars",
        brings_weak_lines=0.025,
    ),
    Phenomenon(
        name="double_peaks",
        label="a second peak in each emission line",
        share=0,
        weight=1,
        lines=_NEBULAR,
        widths_km_s=(60, 300),
        velocities_km_s=(-1500, 1500),
        least_velocity_km_s=200,
    ),
    Phenomenon(
        name="outflow",
        label="an outflow",
        share=0,
        weight=1,
        lines=_lines(("Mg II", 2796.4, -1), ("Mg II", 2803.5, -0.8), ("Na D", 5891.6, -1), ("Na D", 5897.6, -0.8)),
        velocities_km_s=(-2000, -150),
        one_line_is_enough=True,
    ),
    Phenomenon(
        name="outflow",
        label="an ionised outflow",
        share=0,
        lines=_lines(("[O III]", 4960.3, 0.33), ("[O III]", 5008.2, 1)),
        widths_km_s=(250, 1000),
        velocities_km_s=(-1200, 0),
    ),
    Phenomenon(
        name="star",
        label="star of the Milky Way",
        classes=(GALAXY, QSO),
        share=0,
        spectra="stars",
        sharp_features=True,
        frame="observer",
        velocities_km_s=(-700, 700),
    ),
    Phenomenon(
        name="star",
        label="a star of the Milky Way",
        share=0,
        weight=2,
        lines=_lines(
            ("H9", 3836.5, -0.4),
            ("H8", 3890.2, -0.5),
            ("Ca II K", 3934.8, -0.6),
            ("Ca II H", 3970.4, -0.9),
            ("Hδ", 4102.9, -0.8),
            ("Hγ", 4341.7, -0.8),
            ("Hβ", 4862.7, -1),
            ("Mg b", 5174.1, -0.25),
            ("Mg b", 5185.0, -0.25),
            ("Hα", 6564.6, -1),
        ),
        widths_km_s=(100, 500),
        frame="observer",
        velocities_km_s=(-700, 700),
    ),
    Phenomenon(
        name="quasar",
        label="a quasar",
        classes=(GALAXY, STAR),
        share=0,
        spectra="quasars",
        velocities_km_s=ANY_REDSHIFT,
        least_velocity_km_s=6000,
        least_light_share=0.05,
    ),
)
