"""The settings of a training run."""

import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, StringConstraints, ValidationError

from broker.spectra.preprocess import Preprocessing
from broker.support.errors import BrokerError, describe
from broker.support.settings import Settings


class Selection(Settings):
    """Which spectra count as ordinary."""

    classes: tuple[Annotated[str, StringConstraints(to_upper=True)], ...] = Field(default=("GALAXY",), min_length=1)
    """Spectra declared as anything else are left out of training, and are out of the model's scope."""
    redshift_warnings: bool = False
    """Whether to train on spectra whose redshift the pipeline doubts."""
    redshifts: tuple[float, float] | None = None
    full_coverage: bool = False
    """Only spectra that reach both ends of the grid."""
    brightest: int | None = Field(default=None, ge=1)
    """Only this many, of the highest S/N."""

    def admits(self, spectral_class: str | None) -> bool:
        return spectral_class is None or spectral_class.strip().upper() in (*self.classes, "UNKNOWN")


class Recipe(Settings):
    """Everything that decides a model, besides its spectra."""

    components: int | None = Field(default=None, ge=1)
    """The most that the mixture may have. By default it suits the number of spectra."""
    alert_rate: float = Field(default=0.01, gt=0, lt=1)
    rare_share: float = Field(default=0.05, ge=0, le=1)
    """The share of alerts that Eq. 14 raises. The rest go to the misfit test, which is not trained if that is none."""
    rare_score: Literal["standardized", "printed"] = "standardized"
    """Whether Eq. 14 divides by the standard deviation or, as the paper prints it, by the variance."""
    seed: int = Field(default=0, ge=0, lt=2**32)
    selection: Selection = Selection()
    preprocessing: Preprocessing = Preprocessing()

    @classmethod
    def read(cls, path: Path | None, **overrides: Any) -> Self:
        """A TOML file, or the defaults, with any overrides that are not None."""
        try:
            settings = tomllib.loads(path.read_text("utf-8-sig")) if path else {}
            return cls.model_validate(
                settings | {name: value for name, value in overrides.items() if value is not None}
            )
        except ValidationError as error:
            raise BrokerError(f"{path or 'recipe'}: {describe(error)}") from None
        except ValueError as error:
            raise BrokerError(f"{path} is not a TOML recipe: {error}") from None
