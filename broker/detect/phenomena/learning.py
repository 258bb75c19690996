"""What the searches for examples learn of ordinary spectra."""

import numpy as np

from broker.detect.misfit.learning import SLACK_QUANTILE, needed_slack
from broker.detect.misfit.scan import Misfit, scan_row
from broker.detect.misfit.windows import Evidence
from broker.detect.phenomena.hosts import Bins, Hosts
from broker.detect.phenomena.searches import KnownThings, SearchModel
from broker.detect.phenomena.templates import broad_evidence
from broker.spectra.lines import LineList
from broker.spectra.preprocess import Batch

MOST_LEARNT_FROM = 2_000  # spectra: enough for a 99th percentile


def learn_searches(known: KnownThings, lines: LineList, misfit: Misfit, batch: Batch) -> SearchModel:
    """An example gets the least slack that makes its matches as rare as noise would."""
    step = -(-len(batch) // MOST_LEARNT_FROM)
    rows, slack = list(zip(batch.flux[::step], batch.ivar[::step], strict=True)), {}
    for templates in known.searched_templates:
        score, information = np.stack(
            [broad_evidence(scan_row(misfit, *row), templates.at_rest) for row in rows], axis=1
        )
        needs = needed_slack(Evidence(score.clip(0), information), SLACK_QUANTILE).clip(0)
        slack[str(templates.phenomenon.spectra)] = np.quantile(needs, SLACK_QUANTILE, axis=0).astype(np.float32)
    if not known.supernova:
        return SearchModel(slack)
    bins = Bins.on(known.grid, lines, misfit.split.guide)
    return SearchModel(slack, Hosts.learn(*np.stack([bins.measure(*row) for row in rows], axis=1)))
