"""Changes in the stream as a whole, which are no discoveries."""

import numpy as np

from broker.detect.groups.candidate import FALSE_GROUPS, STRANGE, Candidate
from broker.detect.groups.neighbours import distances, types
from broker.detect.groups.sample import Sample
from broker.detect.groups.window import StreamWindow
from broker.support.arrays import Floats, Ints

BINS = 10
PEERS, NEAREST_PEERS = 40, 12  # for each member. The nearest are counted apart, since an extreme type has few peers.
MEMBERS_MATCHED, MOST_POOLED = 16, 4_000  # more would take longer and say the same
PEER_NOISE = 1.25  # what chance adds to the count of peers, which would otherwise cost real groups their power
PEERS_TO_EACH = 3  # in the window, for a group to be a minority of its kind
BEYOND, SPREADS = 0.005, 5  # this share of the reference lies past each end of a range so many σ wide


def drift(reference: Sample, recent: Sample) -> dict[str, float]:
    """For each quantity, from 0 to 1: the share of the recent spectra that is out of place, beyond chance."""
    shares = {"cluster": _variation(reference.cluster, recent.cluster)}
    for name in ("snr", "redshift"):
        edges = np.quantile(getattr(reference, name), np.arange(1, BINS) / BINS)
        shares[name] = _variation(*(np.digitize(getattr(each, name), edges) for each in (reference, recent)))
    return shares


def _variation(usual: Ints, recent: Ints) -> float:
    """The total variation distance of two sets of labels, rescaled so that its value under chance is zero."""
    labels = np.union1d(usual, recent)
    a, b = (np.bincount(np.searchsorted(labels, each), minlength=len(labels)) for each in (usual, recent))
    pooled = (a + b) / (len(usual) + len(recent))
    chance = np.sqrt(pooled * (1 - pooled) * (1 / len(usual) + 1 / len(recent)) / (2 * np.pi)).sum()
    distance = abs(a / len(usual) - b / len(recent)).sum() / 2
    return float((distance - chance) / (1 - chance)) if distance > chance else 0.0


def explained_by_drift(candidate: Candidate, reference: Sample, window: StreamWindow) -> bool:
    """Whether a group only reflects that objects like its members have become more common in the stream.

    Each member is matched with peers outside the group: once by redshift, S/N and coverage, and once by type as well.
    If the window has three times its share of those, it may have three times its share of the group.
    """
    step = -(-(candidate.span + len(reference)) // MOST_POOLED)
    recent, reference = window[-candidate.span :: step], reference[::step]
    members = window[window.rows(candidate.members)]
    low, high = np.quantile(_conditions(reference), [BEYOND, 1 - BEYOND], axis=0)
    spread = (high - low) / SPREADS + 1e-2
    outside = np.flatnonzero(~np.concatenate([candidate.region(recent), candidate.region(reference)]))
    if len(outside) <= PEERS:
        return True
    own = _context(members[:: -(-len(members) // MEMBERS_MATCHED)], spread)
    pooled = np.concatenate([_context(recent, spread), _context(reference, spread)])[outside]
    by_conditions, by_type = (outside[_nearest(own[:, :n], pooled[:, :n])] for n in (len(spread), None))

    in_stream = np.unique(by_type[by_type < len(recent)])
    is_minority = len(in_stream) >= PEERS_TO_EACH * len(members)
    if is_minority and _unlike_peers(candidate, members, recent[in_stream], reference):
        return False
    if (abs(_conditions(members) - (low + high) / 2) > (SPREADS + 0.5) / 2 * spread).any(axis=1).mean() > 0.5:
        return True  # The reference cannot say what is ordinary there.
    share = max(np.mean(peers < len(recent)) for peers in (by_conditions, by_type, by_type[:, :NEAREST_PEERS]))
    commoner = share / max(1 - share, 1e-3) * len(reference) / len(recent) / PEER_NOISE
    return bool(candidate.p_if_commoner(max(float(commoner), 1)).min() > FALSE_GROUPS)


def _nearest(members: Floats, pooled: Floats) -> Ints:
    """Each member's peers, the most like it first."""
    apart = distances(members, pooled)
    peers = np.argpartition(apart, PEERS)[:, :PEERS]
    return np.take_along_axis(peers, np.take_along_axis(apart, peers, axis=1).argsort(), axis=1)


def _unlike_peers(candidate: Candidate, members: StreamWindow, peers: StreamWindow, reference: Sample) -> bool:
    """Whether the members stand out in a way that faintness cannot cause, so that a faint stream is still watched.

    There are two such ways. They have low p-values, which allow for noise. Or they share a line at a rest wavelength
    where ordinary objects have none. Neither counts for bright members, which may show what noise used to hide.
    """
    strange = np.mean(members.p_value <= STRANGE) >= 0.25 > 5 * np.mean(peers.p_value <= STRANGE)
    line = candidate.trait == "narrow" and not (candidate.observed_frame or candidate.on_line)
    low, high = np.quantile(reference.snr, [0.25, 0.75])
    return bool(np.median(members.snr) < (high if strange else low if line else 0))


def _conditions(sample: Sample) -> Floats:
    return np.column_stack([np.log1p(sample.redshift), np.log(sample.snr), sample.coverage])


def _context(sample: Sample, spread: Floats) -> Floats:
    return np.hstack([_conditions(sample) / spread, types(sample)], dtype=np.float32)
