"""What a model version says of itself, in JSON beside its arrays."""

from pydantic import AwareDatetime, BaseModel, ConfigDict

from broker.detect.changes.calibration import ChangeCalibration
from broker.detect.phenomena.definitions import Phenomenon
from broker.model.fitness import Check
from broker.model.recipe import Recipe
from broker.spectra.grid import Grid
from broker.spectra.lines import LineList

FORMAT_VERSION = 3


class Section(BaseModel):
    model_config = ConfigDict(frozen=True)


class TrainingSummary(Section):
    spectra: int
    surveys: dict[str, int]
    redshift_range: tuple[float, float]
    """Where 99% of the training spectra lie."""
    snr_range: tuple[float, float]


class WholeTraining(TrainingSummary):
    """The training set of all the populations together."""

    left_out: dict[str, int]
    """How many inputs were not used, by reason."""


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
    oddities: int = 0
    """How many more were scored, and were so strange that the misfit tests learnt nothing from them."""


class GeneralTestSummary(Section):
    share: float
    """Of the alerts."""
    statistics: tuple[str, ...]
    conditions: tuple[str, ...]
    """These two name the columns and rows of the test's arrays."""


class SearchTestSummary(Section):
    statistic: str
    share: float


class Scope(Section):
    """Which spectra a population is for, and how they are brought to its grid."""

    name: str
    classes: tuple[str, ...]
    grid: Grid
    usual_coverage: float = 1
    """The share of the grid that a whole spectrum covers. A grid that spans many redshifts is wider than any one."""
    min_snr: float
    lines: LineList
    resolving_power: float | None = None
    """That which nine in ten of its training spectra reach. Formats 1 and 2 did not record it."""


class PopulationSummary(Scope):
    components: int
    rare_share: float
    """Of the alerts."""
    borrows_from: str | None = None
    """The shipped population whose shape it took, because its own spectra were too few to teach one."""
    cautions: tuple[str, ...] = ()
    """Why its training spectra may not have been ordinary."""
    training: TrainingSummary
    calibration: CalibrationSummary
    general_test: GeneralTestSummary | None
    search_tests: tuple[SearchTestSummary, ...] = ()
    clusters: list[ClusterSummary]

    @property
    def oddities(self) -> int:
        """In the whole training set. Of a large one, calibration has scored only a sample."""
        found = self.calibration.oddities
        return round(found * self.training.spectra / (found + self.calibration.spectra))


class Shortfall(Section):
    """A population that was seen in training, with too few objects for a model."""

    name: str
    objects: int
    more_needed: int


class Manifest(Section):
    format_version: int = FORMAT_VERSION
    version: str
    created_at: AwareDatetime
    checksum: str
    """SHA-256 of the arrays and of everything below, which the same data, seed and machine repeat."""
    recipe: Recipe
    training: WholeTraining
    phenomena: tuple[Phenomenon, ...]
    """Those provided and the recipe's own. Their example spectra are among the arrays."""
    populations: list[PopulationSummary]
    check: Check | None = None
    """On training spectra, each judged by misfit tests that had not seen it. Formats 1 and 2 have none."""
    without_a_model: list[Shortfall] = []
    changes: ChangeCalibration = ChangeCalibration()
    """How much the training set's repeated objects differ between epochs, for `track`."""
