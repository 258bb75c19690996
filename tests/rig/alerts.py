"""Alerts and score records made to order."""

from datetime import UTC, datetime

import numpy as np

from broker.records.alert import Alert, Group, Member, alert_id
from broker.records.assessment import Assessment
from broker.records.preview import Feature, Preview
from tests.rig.kafka import produce

VERSION = "v1"
HOSTILE = '=<img src=x onerror="window.hacked=1"><!channel> @here [a](http://127.0.0.1:9)\x1b[2J\x9b\nforged'


def feature(first=5400.0, last=5420.0, line=None):
    return Feature(rest=(first, last), observed=(first * 1.1, last * 1.1), sign="excess", strength=9.0, line=line)


def preview(points=50):
    wavelength = np.linspace(3700, 8000, points).round(1)
    flux = (1 + 0.1 * np.sin(wavelength)).round(3)
    return Preview(wavelength=wavelength.tolist(), flux=flux.tolist(), model=[1.0] * points, noise=[0.05] * points)


def alert(name, **fields):
    usual = {"kind": "misfit", "p_value": 1e-4, "summary": f"excess in {name}", "redshift": 0.1}
    identity = {"spectrum_id": name, "alert_id": alert_id(name, VERSION), "model_version": VERSION}
    return Alert(**usual | identity | {"issued_at": datetime.now(UTC)} | fields)


def group_alert(kind, members, **fields):
    """An emerging alert or an instrument notice, for spectra that have these alerts."""
    group = Group(
        size=len(members),
        shared="a line at 5410 Å",
        members=[Member(**dict(member)) for member in members],
        alert_ids=[member.alert_id for member in members],
    )
    usual = {"alert_id": alert_id(f"{kind} {members[0].spectrum_id}", VERSION), "summary": "they share a line"}
    return alert(members[0].spectrum_id, **usual | {"kind": kind, "group": group, "p_value": 1e-8} | fields)


def score(name, **fields):
    return Assessment(**{"spectrum_id": name, "model_version": VERSION, "verdict": "normal", "p_value": 0.5} | fields)


def publish(connection, *records, **options):
    """Write records to their topic. A name stands for an ordinary alert."""
    records = [alert(record) if isinstance(record, str) else record for record in records]
    role = "alerts" if isinstance(records[0], Alert) else "scores"
    produce(connection, role, [record.model_dump_json().encode() for record in records], **options)


def names(records):
    return [record.spectrum_id for record in records]
