"""The settings of a training run."""

import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, AliasChoices, Field, StringConstraints, ValidationError, model_validator

from broker.detect.phenomena.definitions import PROVIDED, Phenomenon
from broker.spectra.classes import CLASSES, GALAXY, ClassName
from broker.spectra.grid import Grid
from broker.spectra.instruments import survey_name
from broker.spectra.lines import LineList
from broker.spectra.preprocess import Preprocessing
from broker.support.errors import BrokerError, describe
from broker.support.settings import Settings

MOST_FOR_SEARCHES = 0.8  # of the misfit tests' alerts, so that the general test can still find what nobody listed


class Selection(Settings):
    """Which spectra count as ordinary."""

    classes: Annotated[tuple[ClassName, ...], AfterValidator(lambda names: tuple(dict.fromkeys(names)))] = Field(
        default=CLASSES, min_length=1
    )
    """Spectra declared as anything else are left out. Those with no class are taken for the first."""
    redshift_warnings: bool = False
    """Whether to train on spectra whose redshift the pipeline doubts."""
    redshifts: tuple[float, float] | None = None
    full_coverage: bool = False
    """Only spectra that reach both ends of the grid."""
    brightest: int | None = Field(default=None, ge=1)
    """Only this many of each population, of the highest S/N."""


class PopulationRecipe(Settings):
    """One population that is asked for. What is left unset is taken from the rest of the recipe, or from the data."""

    spectral_class: ClassName = Field(validation_alias=AliasChoices("class", "spectral_class"))
    survey: Annotated[str, AfterValidator(survey_name)] | None = None
    """With none, each survey gets a population of its own."""
    redshifts: tuple[float, float] | None = None
    name: Annotated[str, StringConstraints(pattern=r"^[a-z0-9][a-z0-9._-]{0,62}$")] | None = None
    grid: Grid | None = None
    min_snr: float | None = Field(default=None, gt=0)
    components: int | None = Field(default=None, ge=1)
    lines: LineList | None = None


class Recipe(Settings):
    """Everything that decides a model, besides its spectra."""

    components: int | None = Field(default=None, ge=1)
    """The most that a mixture may have. By default it suits the number of spectra."""
    alert_rate: float = Field(default=0.01, gt=0, lt=1)
    rare_share: float = Field(default=0.05, ge=0, le=1)
    """The share of alerts that Eq. 14 raises. The rest go to the misfit test, which is not trained if that is none."""
    rare_score: Literal["standardized", "printed"] = "standardized"
    """Whether Eq. 14 divides by the standard deviation or, as the paper prints it, by the variance."""
    continuum_vectors: int = Field(default=14, ge=1, le=60)
    """How many the continuum's basis may have. More forgive a poorer flux calibration, and hide more."""
    seed: int = Field(default=0, ge=0, lt=2**32)
    selection: Selection = Selection()
    preprocessing: Preprocessing = Preprocessing()
    populations: tuple[PopulationRecipe, ...] = ()
    """With none, they are found in the spectra."""
    phenomena: tuple[Phenomenon, ...] = ()
    """They are added to those provided, and take the place of any of the same name."""

    @property
    def all_phenomena(self) -> tuple[Phenomenon, ...]:
        replaced = {each.name for each in self.phenomena}
        return *(each for each in PROVIDED if each.name not in replaced), *self.phenomena

    @model_validator(mode="before")
    @classmethod
    def _fill_in(cls, given: Any) -> Any:
        """One grid for everything suits only one class, and populations that are listed say which classes count."""
        if not isinstance(given, dict):
            return given
        selection, preprocessing = (_given(given.get(name)) for name in ("selection", "preprocessing"))
        listed = given.get("populations")
        if listed is None and "grid" in preprocessing:
            listed = [{"class": name, "grid": preprocessing["grid"]} for name in selection.get("classes", [GALAXY])]
        if not listed or not isinstance(listed, list | tuple):
            return given
        classes = (fields.get("class") or fields.get("spectral_class") or GALAXY for fields in map(_given, listed))
        return given | {"populations": listed, "selection": {"classes": list(classes)} | selection}

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if any(each.grid and each.grid.step != self.preprocessing.grid.step for each in self.populations):
            raise ValueError("every population's grid must have the step of preprocessing.grid")
        if (searching := sum(each.share for each in self.all_phenomena)) > MOST_FOR_SEARCHES:
            raise ValueError(f"the phenomena take {searching:g} of the alerts, and may take {MOST_FOR_SEARCHES}")
        return self

    @classmethod
    def read(cls, path: Path | None, **overrides: Any) -> Self:
        """A TOML file, or the defaults, with any overrides that are not None."""
        try:
            settings = tomllib.loads(path.read_text("utf-8-sig")) if path else {}
            recipe = cls.model_validate(
                settings | {name: value for name, value in overrides.items() if value is not None}
            )
            return recipe.model_copy(update={"phenomena": tuple(_beside(path, each) for each in recipe.phenomena)})
        except ValidationError as error:
            raise BrokerError(f"{path or 'recipe'}: {describe(error)}") from None
        except ValueError as error:
            raise BrokerError(f"{path} is not a TOML recipe: {error}") from None


def _given(section: object) -> dict[str, Any]:
    """The settings that were stated in a section, which may be a table or an object."""
    if isinstance(section, Settings):
        return {name: getattr(section, name) for name in section.model_fields_set}
    return section if isinstance(section, dict) else {}


def _beside(recipe: Path | None, phenomenon: Phenomenon) -> Phenomenon:
    """A folder of examples is named from where the recipe is."""
    folder = recipe and phenomenon.spectra and recipe.parent / phenomenon.spectra
    return (
        phenomenon.model_copy(update={"spectra": str(folder.absolute())}) if folder and folder.is_dir() else phenomenon
    )
