"""What a `changed` alert adds to the fields of every alert."""

from pydantic import AwareDatetime

from broker.records.base import Record


class Visit(Record):
    """One epoch of an object."""

    spectrum_id: str
    survey: str | None = None
    observed_at: AwareDatetime | None = None
    spectral_class: str | None = None
    redshift: float | None = None
    brightness: float | None = None
    """Its flux over that of the alert's earlier epoch. Null if the two cannot be compared."""


class Change(Record):
    """How an object differs from an earlier epoch. The alert's own identity is that of the later one.

    In the alert's preview, `flux` is the later epoch and `model` is the earlier one, brought to the later one's flux
    calibration unless the change is in a quasar's brightness. So `flux` minus `model` is what changed, and `noise` is
    the noise of that difference.
    """

    earlier: Visit
    days: float | None = None
    """From the earlier epoch to the later. Null unless both have dates."""
    brightness_ratio: float | None = None
    """The later flux over the earlier, where both have pixels. Null if they seem to be in different units."""
    direction: str | None = None
    """Whether what the alert's `looks_like` names has appeared or faded. The set is open."""
    earlier_flux: list[float | None]
    """The earlier epoch as it was observed, at the preview's wavelengths and in its unit."""
    history: list[Visit]
    """The object's latest epochs, oldest first, with the two that were compared among them."""
