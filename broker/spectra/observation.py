"""What is known of a spectrum besides its pixels. Score records and alerts repeat all of it."""

from operator import itemgetter
from typing import Annotated, Any, Literal

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, JsonValue, field_validator
from pydantic_core import to_json

MAX_IDENTIFIER_CHARACTERS = 256
MAX_METADATA_BYTES = 8_000
REDSHIFTS = (-0.01, 6.5)  # from the fastest approaching stars; beyond lie pipelines' placeholders

Identifier = Annotated[str, Field(min_length=1, max_length=MAX_IDENTIFIER_CHARACTERS)]
Purpose = Literal["science", "test", "injected", "rescored"]


def usable_redshift(redshift: float | None) -> float | None:
    """None for what pipelines write where they found no redshift, such as NaN, -1, -9999 or 7."""
    return redshift if redshift is not None and REDSHIFTS[0] <= redshift <= REDSHIFTS[1] else None


class Observation(BaseModel):
    """One observation and reduction of an object."""

    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True, use_attribute_docstrings=True)

    spectrum_id: Identifier
    """Names one observation and reduction, not an object."""
    redshift: float | None = None
    object_id: Identifier | None = None
    """The same for every observation of one object."""
    survey: Identifier | None = None
    program: Identifier | None = None
    exposure_id: Identifier | None = None
    """The same for spectra taken together: for SDSS, plate and MJD."""
    fiber: int | None = Field(default=None, ge=0, lt=2**31)
    observed_at: AwareDatetime | None = None
    ra: float | None = Field(default=None, ge=0, le=360)
    """Right ascension in degrees (ICRS)."""
    dec: float | None = Field(default=None, ge=-90, le=90)
    """Declination in degrees (ICRS)."""
    spectral_class: Identifier | None = None
    """The pipeline's class, such as GALAXY, QSO or STAR."""
    redshift_warning: int | None = Field(default=None, ge=0, lt=2**63)
    """The pipeline's warning bits; 0 means a trusted redshift."""
    resolution: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    """The resolving power: a wavelength divided by the full width at half maximum of an unresolved line."""
    purpose: Purpose = "science"
    """Subscribers see only science unless they ask for more."""
    metadata: dict[str, JsonValue] = Field(default_factory=dict)
    """Anything else the sender wants to find again in an alert."""

    @field_validator("metadata")
    @classmethod
    def _within_limit(cls, metadata: dict[str, JsonValue]) -> dict[str, JsonValue]:
        if metadata and (size := len(to_json(metadata))) > MAX_METADATA_BYTES:
            raise ValueError(f"{size:,} bytes is over the limit of 8 kB")
        return metadata

    @property
    def has_redshift(self) -> bool:
        return usable_redshift(self.redshift) is not None

    def observation(self) -> dict[str, Any]:
        """The fields above, for a record that repeats them."""
        return dict(zip(_FIELDS, _values(self.__dict__), strict=True))


_FIELDS = tuple(Observation.model_fields)
_values = itemgetter(*_FIELDS)
