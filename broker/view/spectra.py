"""Drawing a spectrum that did not alert, from its file."""

import logging
from functools import lru_cache
from pathlib import Path
from threading import Lock

from broker.records.assessment import Assessment
from broker.records.preview import Preview
from broker.spectra.readers.options import ReadOptions
from broker.spectra.readers.walk import split
from broker.spectra.spectrum import Spectrum
from broker.support.errors import BrokerError
from broker.support.text import printable

log = logging.getLogger(__name__)


class SpectrumFiles:
    """Reads a scored spectrum again, and fits it with the model that scored it, if that is at hand."""

    def __init__(self, registry: str, reading: ReadOptions, folder: Path | None = None) -> None:
        self.registry, self.reading = registry, reading
        self._folders = [Path.cwd(), *([folder] if folder else [])]
        self._lock = Lock()
        self._recent = lru_cache(maxsize=32)(self._preview)

    def preview(self, record: Assessment, file: str) -> Preview:
        with self._lock:
            return self._recent(file, record.spectrum_id, record.model_version, record.redshift, record.spectral_class)

    def _preview(self, file: str, spectrum_id: str, version: str, redshift: float | None, kind: str | None) -> Preview:
        # These load numba, which a viewer of alerts can do without.
        from broker.batch.rows import model_at
        from broker.model.preview import plain_preview
        from broker.model.store.registry import STARTER, Registry

        # The record knows what a catalogue or an option gave the spectrum when it was scored.
        spectrum = self._read(file, spectrum_id).model_copy(update={"redshift": redshift, "spectral_class": kind})
        try:
            model = model_at(str(STARTER) if version == Registry(STARTER).current() else self.registry, version)
        except BrokerError as error:
            log.warning("drawing %s without its model; give --registry: %s", printable(spectrum_id), error)
            model = None
        preview = model.preview(spectrum) if model else plain_preview(spectrum, None)
        if not preview.wavelength:
            raise BrokerError("it has no good pixels")
        return preview

    def _read(self, file: str, spectrum_id: str) -> Spectrum:
        if not (path := next((folder / file for folder in self._folders if (folder / file).is_file()), None)):
            raise BrokerError(f"{file} is not here. Start the viewer in the folder where `score` was run")
        problem = f"{file} does not hold this spectrum. It has changed, or was scored with other options"
        for chunk in split([path], self.reading):
            for _, item in chunk.read():
                if not isinstance(item, Spectrum):
                    problem = f"{file} cannot be read ({item})"
                elif item.spectrum_id == spectrum_id:
                    return item
        raise BrokerError(problem)
