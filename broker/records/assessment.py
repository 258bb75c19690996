"""What a model says of one spectrum."""

from collections.abc import Iterator
from enum import StrEnum
from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field

from broker.records.base import Record
from broker.records.preview import Feature, Preview
from broker.spectra.classes import CLASSES, class_name
from broker.spectra.lines import LIGHT_KM_S
from broker.spectra.observation import Observation
from broker.support.errors import BrokerError, Cause, Rejection

if TYPE_CHECKING:
    from broker.records.plot import Plot

Verdict = Literal["normal", "novel", "artefact", "out_of_scope", "rejected"]
SURE = 0.9
"""A name with less confidence than this is shown as doubtful."""


class Flag(StrEnum):
    """The quality flags that this release sets. Records hold them as text, since a later release may add more."""

    SPIKE = "spike"
    SKY_RESIDUAL = "sky_residual"
    TELLURIC_RESIDUAL = "telluric_residual"
    ARM_STEP = "arm_step"
    DROPOUT = "dropout"
    EXCESS_NOISE = "excess_noise"
    NO_SIGNAL = "no_signal"
    NOISE_ESTIMATED = "noise_estimated"
    REDSHIFT_WARNING = "redshift_warning"
    UNFAMILIAR_SURVEY = "unfamiliar_survey"
    UNFAMILIAR_REDSHIFT = "unfamiliar_redshift"
    UNCALIBRATED = "uncalibrated"
    REDSHIFT_CORRECTED = "redshift_corrected"
    REDSHIFT_FOUND = "redshift_found"
    FORGIVING = "forgiving"


class Explanation(Record):
    """Why a spectrum is novel."""

    summary: str
    features: list[Feature]
    """Strongest first."""
    preview: Preview


class Match(Record):
    """The particulars of what a spectrum looks like. Each is null where it does not apply."""

    confidence: float | None = Field(default=None, ge=0, le=1)
    """The probability that the name and the type are right."""
    significance: float | None = None
    """How strongly the spectrum favours it over an ordinary object, in σ."""
    light_share: float | None = None
    """Its share of all the light, over the model's wavelengths. Absorption is negative."""
    runner_up: str | None = None
    """The name that fits next best."""
    type: str | None = None
    """A supernova's type (Ia, Ibc, II or SLSN), or a star's."""
    subtype: str | None = None
    """Anything finer, such as IIn or 91T, where the data can tell."""
    phase: float | None = None
    """A supernova's days after maximum light."""
    velocity: float | None = None
    """In km/s from the object's redshift. Negative is towards us."""
    redshift: float | None = None
    """That of a second object, or the one that was found where none or a wrong one was given."""
    redshift_error: float | None = Field(default=None, ge=0)
    """Its standard error."""

    @property
    def is_doubtful(self) -> bool:
        return self.confidence is not None and self.confidence < SURE


class Counterpart(Record):
    """The nearest entry of the user's own catalogues."""

    name: str
    separation: float
    """In arcseconds."""
    catalog: str
    """The name of the file that lists it."""


class Judged(Observation):
    """What a score record and its alert both say. Numbers are null where a spectrum was set aside unscored."""

    schema_version: Literal[1] = 1
    model_version: str
    population: str | None = None
    """Which of the version's models judged it. A changed alert has its survey and class here, in the same form."""
    looks_like: str | None = None
    """What a novel spectrum seems to show, such as supernova, or else unexplained. The set is open."""
    match: Match | None = None
    fisher_score: float | None = None
    """Eq. 13 of Rotman et al. (2019)."""
    fisher_score_normalized: float | None = None
    """Eq. 14, as printed."""
    cluster: int | None = None
    """The most likely component of the mixture."""
    snr: float | None = None
    """Median signal-to-noise ratio per pixel of the model's grid."""
    velocity_offset: float | None = None
    """The km/s by which the lines lie to the red of the given redshift. It was taken out before judging."""
    flags: list[str] = Field(default_factory=list)
    """Quality flags. The set is open."""
    residual_wavelength: float | None = None
    """Rest-frame Å of the strongest narrow residual."""
    residual_strength: float | None = None
    """Its signed strength, on the scale of a feature's."""
    embedding: list[float] | None = None
    """A short description of the spectrum's shape and of what is odd in it, on the population's grid."""
    grid: tuple[float, float, int] | None = None
    """That grid: the rest-frame Å of its first and last pixel, and how many it has, evenly spaced in the logarithm."""
    known: Counterpart | None = Field(default=None, exclude_if=lambda known: known is None)
    """Absent on the topics: `--known` sets it."""

    @property
    def judged_as(self) -> str | None:
        """The class of the population that judged it, which the population's name gives, or else the declared class."""
        of_population = class_name(self.population)
        return of_population if of_population in CLASSES else class_name(self.spectral_class)

    def placed(self, preview: Preview) -> Preview:
        """One of its previews, with the class and redshift that it is drawn at. Release 0.2 left both to the record."""
        preview = preview.model_copy(update={"spectral_class": preview.spectral_class or self.judged_as})
        if preview.redshift is not None:
            return preview
        if self.redshift is None or (self._told.get("reason") or "").startswith(Cause.BAD_REDSHIFT):
            return preview.model_copy(update={"redshift": 0.0, "frame": "observed"})
        stretch = (1 + self.redshift) * (1 + (self.velocity_offset or 0) / LIGHT_KM_S)
        return preview.model_copy(update={"redshift": stretch - 1})

    @property
    def _told(self) -> dict[str, Any]:
        """Its fields, with those of an assessment's explanation beside them, as an alert has them."""
        return vars(self) | vars(getattr(self, "explanation", None) or self)

    def plot(self, preview: Preview | None = None, *, titled: bool = True) -> "Plot":
        """The spectrum over its model, as a Matplotlib figure. It draws its own preview unless another is given."""
        from broker.records.plot import plot

        told = self._told
        if not (preview := preview or told.get("preview")) or not preview.has_flux:
            raise BrokerError(
                f"{self.spectrum_id} has nothing to draw. For any spectrum: model.assess(spectrum).plot()"
            )
        title = f"{self.spectrum_id}: {told['summary']}" if "summary" in told else self.spectrum_id
        names = ("later epoch", "earlier epoch") if told.get("change") else ("spectrum", "model")
        return plot(self.placed(preview), told.get("features", ()), title if titled else "", names)

    def __repr_args__(self) -> Iterator[tuple[str, Any]]:
        """Only what fits on a line of a notebook."""
        fields = self._told
        names = "spectrum_id", "verdict", "kind", "p_value", "looks_like", "summary", "reason", "flags"
        return ((name, fields[name]) for name in names if fields.get(name) not in (None, []))


class Assessment(Judged):
    """One record of the `scores` topic."""

    verdict: Verdict
    p_value: float | None = None
    """The share of ordinary spectra that look at least this novel."""
    kind: str | None = None
    """The test that set the p-value, such as rare or misfit. The set is open."""
    coverage: float | None = None
    """The share of the model's grid that has good pixels."""
    reason: str | None = None
    """Why the spectrum was rejected or set aside."""
    explanation: Explanation | None = Field(default=None, exclude=True)
    """Present when the verdict is novel. It travels in the alert."""

    @property
    def rejection(self) -> Rejection | None:
        """Why the spectrum could not be scored, if it could not."""
        if self.verdict != "rejected" or self.reason is None:
            return None
        cause, _, detail = self.reason.partition(": ")
        return Rejection(cause, detail)
