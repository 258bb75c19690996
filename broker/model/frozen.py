"""A trained model: spectra in, assessments out. Files and the stream both come through here."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import islice
from typing import Any

import numpy as np

from broker.errors import BrokerError
from broker.model.assessment import Assessment, Flag
from broker.model.detectors import Detectors
from broker.model.explain import explain
from broker.model.manifest import Manifest
from broker.model.scoring import score
from broker.spectra.faults import Fault
from broker.spectra.preprocess import Batch, preprocess
from broker.spectra.spectrum import Spectrum

BATCH = 64  # spectra whose working arrays fit in the processor's cache together
FAR_REDSHIFT = 0.15  # in ln(1 + z) beyond the training range, which moves a fifth of the grid past a survey's end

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
        assessments, rest = [], iter(spectra)
        while some := list(islice(rest, BATCH)):
            for spectrum, findings in zip(some, self._findings(some, rate), strict=True):
                assessments.append(Assessment(**spectrum.observation(), model_version=self.version, **findings))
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
            findings = dict(zip(columns, row, strict=True))
            unfamiliar = self._unfamiliar(spectrum)
            flags = [*_flags(faults, spectrum.noise_estimated, bool(spectrum.redshift_warning)), *unfamiliar]
            if Flag.NO_SIGNAL in flags:
                reason = f"no signal: S/N {findings['snr']:g} is under {recipe.preprocessing.min_snr:g}"
                yield {"verdict": "artefact", "reason": reason, "flags": flags, "snr": findings["snr"]}
                continue
            findings["flags"], findings["verdict"] = flags, "normal"
            if findings["p_value"] <= rate:
                if unfamiliar:
                    findings |= {"verdict": "out_of_scope", "reason": "; ".join(unfamiliar.values())}
                elif found and found.unmended[n]:
                    findings |= {"verdict": "artefact", "reason": "too many faults to mask"}
                else:
                    why = explain(batch[n : n + 1], self.detectors, recipe, findings["kind"], findings["cluster"])
                    findings |= {"verdict": "novel", "explanation": why}
            yield findings

    def _unfamiliar(self, spectrum: Spectrum) -> dict[Flag, str]:
        """How a spectrum lies outside what the model was calibrated on, so that looking strange means little."""
        training, ways = self.manifest.training, {}
        if spectrum.survey and training.surveys and spectrum.survey.upper() not in training.surveys:
            known = ", ".join(training.surveys)
            ways[Flag.UNFAMILIAR_SURVEY] = f"the model was trained on {known}, not {spectrum.survey}"
        (low, high), z = training.redshift_range, spectrum.redshift or 0
        if not (1 + low) / (1 + FAR_REDSHIFT) <= 1 + z <= (1 + high) * (1 + FAR_REDSHIFT):
            ways[Flag.UNFAMILIAR_REDSHIFT] = f"the model was trained at redshifts {low:g} to {high:g}, far from {z:.3g}"
        return ways


@cache
def _flags(faults: int, noise_estimated: bool, redshift_warning: bool) -> tuple[Flag, ...]:
    declared = (Flag.NOISE_ESTIMATED,) * noise_estimated + (Flag.REDSHIFT_WARNING,) * redshift_warning
    return (*(Flag[str(fault.name)] for fault in Fault(faults)), *declared)
