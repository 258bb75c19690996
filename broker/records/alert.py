"""The record of the `alerts` topic."""

from datetime import UTC, datetime
from hashlib import sha256
from typing import Literal, Self

from pydantic import AwareDatetime, Field, ValidationError

from broker.records.assessment import Assessment, Judged
from broker.records.base import Record
from broker.records.change import Change
from broker.records.preview import Feature, Preview
from broker.support.errors import describe
from broker.support.text import printable

Kind = Literal["rare", "misfit", "emerging", "instrument", "changed"]


class Member(Record):
    """One spectrum of a group."""

    spectrum_id: str
    object_id: str | None = None
    survey: str | None = None
    observed_at: AwareDatetime | None = None
    ra: float | None = Field(default=None, ge=0, le=360)
    dec: float | None = Field(default=None, ge=-90, le=90)
    redshift: float | None = None
    snr: float | None = None
    p_value: float | None = None


class Residual(Record):
    """How a group's members depart from their models, in σ."""

    frame: Literal["rest", "observed"]
    wavelength: list[float]
    """Å in that frame, ascending, about 5,000 km/s apart."""
    strength: list[float]
    """The members' median at each wavelength. It is too coarse to show a narrow line."""
    low: list[float]
    """Their lower quartile."""
    high: list[float]
    """Their upper quartile."""
    peaks: list[tuple[float, float]] = Field(default_factory=list)
    """Where the group shares a line or a bump: its wavelength and strength in each of the most typical members."""


class Scope(Record):
    """The alerts that an instrument notice blames without listing them, since they are too many or still to come.

    They have the notice's survey and purpose, its exposure or fibre if it names one, and all that is set here.
    """

    since: AwareDatetime
    """The earliest `issued_at`."""
    until: AwareDatetime
    """The latest."""
    flags: list[str] = Field(default_factory=list)
    """They have all of these."""
    observed: tuple[float, float] | None = None
    """One of their features touches this range of observed wavelengths."""
    looks_like: list[str | None] = Field(default_factory=list)
    """They look like one of these."""


class Group(Record):
    """Spectra that arrived together and resemble each other more than chance allows."""

    size: int
    """How many members it has. The lists below may be cut to keep the alert small."""
    shared: str
    """What the members have in common, in words."""
    members: list[Member]
    alert_ids: list[str]
    """Alerts already sent for the members."""
    exposure_id: str | None = None
    """The exposure that an instrument notice blames, if it blames one."""
    fiber: int | None = None
    """The fibre that it blames, if it blames one."""
    scope: Scope | None = None
    redshift_range: tuple[float, float] | None = None
    """The lowest and the highest of all members, listed or not."""
    residual: Residual | None = None
    """Null if the members share no shape, as when they have no signal."""
    fingerprints: list[list[float]] = Field(default_factory=list)
    """Numbers by which `watch` knows the group again after a restart. They mean nothing to other readers."""


class Alert(Judged):
    """One novelty. An alert for a group carries the identity of its most typical member."""

    alert_id: str
    """The same for the same spectrum and model."""
    kind: str
    """Such as rare, misfit, emerging, instrument or changed. The set is open."""
    p_value: float = Field(ge=0, le=1)
    """How often chance alone gives something at least this novel."""
    summary: str
    """Why it is novel, in one line."""
    issued_at: AwareDatetime
    received_at: AwareDatetime | None = None
    """When the spectrum entered the stream."""
    features: list[Feature] = Field(default_factory=list)
    """The wavelength ranges responsible, strongest first."""
    preview: Preview | None = None
    group: Group | None = None
    """Present in emerging alerts and instrument notices."""
    change: Change | None = None
    """Present in changed alerts."""
    instrument_notice: str | None = None
    """The `alert_id` of a notice that blames this alert on the instrument. Null on the topic: subscribers set it."""

    @property
    def blamed_ids(self) -> list[str]:
        """The alerts that this one lists as the instrument's doing. `NoticeIndex` also applies its scope."""
        return self.group.alert_ids if self.group and self.kind == "instrument" else []

    @classmethod
    def of(cls, assessment: Assessment, received_at: datetime | None = None) -> Self:
        """The alert for a novel spectrum."""
        return cls.model_validate(
            dict(assessment)
            | dict(assessment.explanation or {})
            | {
                "alert_id": alert_id(assessment.spectrum_id, assessment.model_version),
                "issued_at": datetime.now(UTC),
                "received_at": received_at,
            }
        )


def alert_id(subject: str, model_version: str) -> str:
    """A stable name for what one model says of one spectrum or group."""
    return sha256(f"{model_version}\n{subject}".encode()).hexdigest()[:24]


def why_unreadable(error: ValidationError) -> str:
    """Why a message is no record that this release can read, short enough for a log."""
    if any(problem["loc"] == ("schema_version",) for problem in error.errors()):
        return "its schema version is unknown, so upgrade novelty-broker"
    return printable(describe(error)[:200])
