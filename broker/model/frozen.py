"""A trained model: spectra in, assessments out. Files and the stream both come through here."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import islice
from typing import Any

import numpy as np
from pydantic_core import to_json

from broker.model.detectors import Detectors
from broker.model.explain import explain, misfit_account, rare_account
from broker.model.manifest import Manifest
from broker.model.scoring import score
from broker.records.assessment import Assessment, Flag
from broker.spectra.faults import Fault
from broker.spectra.instruments import survey_name
from broker.spectra.preprocess import Batch, preprocess
from broker.spectra.spectrum import Spectrum
from broker.support.errors import BrokerError

BATCH = 64  # spectra: enough to spread the cost of each call, and few enough for the processor's cache
FAR_REDSHIFT = 0.15  # of 1 + z beyond the training range, which moves a fifth of the grid past a survey's end
ALERT_BYTES = 26_800  # for the sender's fields and the preview; with the rest, an alert stays under 30 kB
LEAST_LEFT = 0.5  # of the least coverage, once faults are masked
LOCAL = Fault.SPIKE | Fault.SKY_RESIDUAL | Fault.ARM_STEP | Fault.DROPOUT  # faults that can leave a rim
DISTORTING = Fault.ARM_STEP | Fault.DROPOUT | Fault.EXCESS_NOISE  # faults that can change a spectrum's cluster
NO_SIGNAL = int(Fault.NO_SIGNAL)

Findings = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Model:
    manifest: Manifest
    detectors: Detectors

    @property
    def version(self) -> str:
        return self.manifest.version

    def assess(self, spectra: Iterable[Spectrum], alert_rate: float | None = None) -> list[Assessment]:
        """One assessment for each spectrum, in order. None depends on the others."""
        rate = self.manifest.recipe.alert_rate if alert_rate is None else alert_rate
        if not 0 <= rate <= 1:
            raise BrokerError(f"an alert rate is a share from 0 to 1, not {rate}")
        assessments, rest, version = [], iter(spectra), self.version
        while some := list(islice(rest, BATCH)):
            for spectrum, findings in zip(some, self._findings(some, rate), strict=True):
                findings["model_version"] = version
                assessments.append(Assessment.model_validate(vars(spectrum) | findings))
        return assessments

    def _findings(self, spectra: Sequence[Spectrum], rate: float) -> Iterator[Findings]:
        recipe = self.manifest.recipe
        in_scope = [recipe.selection.admits(spectrum.spectral_class) for spectrum in spectra]
        candidates = [spectrum for spectrum, admitted in zip(spectra, in_scope, strict=True) if admitted]
        batch, refused = preprocess(candidates, recipe.preprocessing)
        usable = [spectrum for position, spectrum in enumerate(candidates) if position not in refused]
        scored, positions = self._scored(usable, batch, rate), iter(range(len(candidates)))
        for spectrum, admitted in zip(spectra, in_scope, strict=True):
            if not admitted:
                reason = (
                    f"declared {spectrum.spectral_class}, and the model knows {', '.join(recipe.selection.classes)}"
                )
                yield {"verdict": "out_of_scope", "reason": reason}
            elif rejection := refused.get(next(positions)):
                yield {"verdict": "rejected", "reason": str(rejection)}
            else:
                yield next(scored)

    def _scored(self, spectra: Sequence[Spectrum], batch: Batch, rate: float) -> Iterator[Findings]:
        recipe = self.manifest.recipe
        scores = score(batch, self.detectors, recipe)
        columns = {
            "p_value": np.minimum(scores.rare_p, scores.misfit_p),
            "kind": np.where(scores.rare_p <= scores.misfit_p, "rare", "misfit"),
            "fisher_score": scores.fisher.score,
            "fisher_score_normalized": scores.fisher.normalized,
            "cluster": scores.fisher.cluster,
            "snr": batch.snr.round(2),
            "coverage": batch.coverage.round(3),
        }
        if found := scores.examination:
            columns["embedding"] = found.embedding.astype(float).round(2)
            columns["residual_wavelength"] = recipe.preprocessing.grid.wavelength(found.residual_pixel).round(1)
            columns["residual_strength"] = found.residual_strength.astype(float).round(2)
        rows = zip(*(column.tolist() for column in columns.values()), strict=True)
        for n, (spectrum, faults, row) in enumerate(zip(spectra, batch.faults.tolist(), rows, strict=True)):
            findings, unfamiliar = dict(zip(columns, row, strict=True)), self._unfamiliar(spectrum)
            flags = [*_flags(faults, spectrum.noise_estimated, bool(spectrum.redshift_warning)), *unfamiliar]
            if faults & NO_SIGNAL:
                reason = f"no signal: S/N {findings['snr']:g} is under {recipe.preprocessing.min_snr:g}"
                findings = {"verdict": "artefact", "reason": reason, "snr": findings["snr"]}
            elif math.isnan(findings["p_value"]):
                findings = {"verdict": "artefact", "reason": "nothing is left once its faults are masked"}
            elif findings["p_value"] > rate:
                findings["verdict"] = "normal"
            elif unfamiliar:
                findings |= {"verdict": "out_of_scope", "reason": "; ".join(unfamiliar.values())}
            elif batch.coverage[n] < LEAST_LEFT * recipe.preprocessing.min_coverage:
                findings |= {"verdict": "artefact", "reason": "too much of the spectrum is faulty to judge the rest"}
            else:
                findings |= self._judged(spectrum, batch[n : n + 1], findings["kind"], findings["cluster"])
            findings["flags"] = flags
            yield findings

    def _judged(self, spectrum: Spectrum, row: Batch, kind: str, cluster: int) -> Findings:
        """The verdict on a spectrum that scores high enough to alert."""
        grid, faults = self.manifest.recipe.preprocessing.grid, Fault(int(row.faults[0]))
        names = ", ".join(_flags(faults))
        if kind == "misfit" and self.detectors.misfit:
            account = misfit_account(row, self.detectors.misfit, grid)
            if faults & LOCAL and account.is_remnant(row.mask[0]):
                return {"verdict": "artefact", "reason": f"all that stands out borders on a masked fault ({names})"}
        elif faults & DISTORTING:
            return {"verdict": "artefact", "reason": f"a fault has put it in a rare family ({names})"}
        else:
            account = rare_account(row, self.detectors.fisher, cluster, grid)
        room = ALERT_BYTES - len(to_json(spectrum.observation()))
        return {"verdict": "novel", "explanation": explain(account, row, grid, room)}

    def _unfamiliar(self, spectrum: Spectrum) -> dict[Flag, str]:
        """How a spectrum lies outside what the model was calibrated on, so that looking strange means little."""
        training, ways = self.manifest.training, {}
        if spectrum.survey and training.surveys and survey_name(spectrum.survey) not in training.surveys:
            known = ", ".join(training.surveys)
            ways[Flag.UNFAMILIAR_SURVEY] = f"the model was trained on {known}, not {spectrum.survey}"
        (low, high), z = training.redshift_range, spectrum.redshift or 0
        if not (1 + low) / (1 + FAR_REDSHIFT) <= 1 + z <= (1 + high) * (1 + FAR_REDSHIFT):
            ways[Flag.UNFAMILIAR_REDSHIFT] = f"the model was trained at redshifts {low:g} to {high:g}, far from {z:.3g}"
        return ways


@cache
def _flags(faults: int, noise_estimated: bool = False, redshift_warning: bool = False) -> tuple[Flag, ...]:
    declared = (Flag.NOISE_ESTIMATED,) * noise_estimated + (Flag.REDSHIFT_WARNING,) * redshift_warning
    return (*(Flag[str(fault.name)] for fault in Fault(faults)), *declared)
