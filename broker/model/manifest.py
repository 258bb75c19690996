"""What a model says of itself, in JSON beside its arrays."""

from pydantic import AwareDatetime, BaseModel, ConfigDict

from broker.model.recipe import Recipe

FORMAT_VERSION = 1


class Section(BaseModel):
    model_config = ConfigDict(frozen=True)


class TrainingSummary(Section):
    spectra: int
    left_out: dict[str, int]
    """How many inputs were not used, by reason."""
    surveys: dict[str, int]
    redshift_range: tuple[float, float]
    """Where 99% of the training spectra lie."""
    snr_range: tuple[float, float]


class ClusterSummary(Section):
    weight: float
    score_mean: float
    """µ and σ of Eq. 15 and 16."""
    score_std: float


class CalibrationSummary(Section):
    spectra: int
    """How many were scored by a fit that had not seen them."""
    alerts: int
    """How many of those alert at the recipe's rate."""
    alerts_per_100k: tuple[int, int]
    """A 95% interval for the alerts among 100,000 spectra like them."""
    smallest_measured_p: float
    """Below this, p-values come from the fitted tail."""


class Manifest(Section):
    format_version: int = FORMAT_VERSION
    version: str
    created_at: AwareDatetime
    checksum: str
    """SHA-256 of the arrays and of everything below, which the same data, seed and machine repeat."""
    recipe: Recipe
    components: int
    training: TrainingSummary
    calibration: CalibrationSummary
    clusters: list[ClusterSummary]
