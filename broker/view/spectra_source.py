"""Spectrum files as a source: they are scored as they are read."""

from pathlib import Path
from threading import Event
from typing import get_args

from broker.batch.rows import score_chunk
from broker.model.store.registry import Registry
from broker.records.alert import Alert
from broker.records.assessment import Verdict
from broker.spectra.readers.walk import find_files, split
from broker.spectra.spectrum import Spectrum
from broker.support.errors import BrokerError
from broker.view.shelf import Shelf
from broker.view.sources import Source
from broker.view.spectra import SpectrumFiles


class SpectraSource(Source):
    first_query = f"?verdict={','.join(get_args(Verdict))}"

    def __init__(self, paths: list[Path], files: SpectrumFiles) -> None:
        super().__init__(", ".join(path.name for path in paths), "reading")
        self.files, self._registry = files, files.registry
        self._chunks = split(find_files(paths, [files.reading.catalog]), files.reading)
        if not self._chunks:
            raise BrokerError(f"no spectrum files in {', '.join(map(str, paths))}")
        is_one_file = len(paths) == 1 and paths[0].is_file()
        if is_one_file and not isinstance(first := next(self._chunks[0].read())[1], Spectrum):
            advice = "for scores, use `score --output FILE.jsonl` or `listen --json`"
            raise BrokerError(f"{paths[0]} is not JSON Lines, nor a spectrum ({first}): {advice}")
        self._version = Registry(files.registry).manifest().version

    def fill(self, shelf: Shelf, stop: Event) -> None:
        for chunk in self._chunks:
            if stop.is_set():
                return
            for row in score_chunk(chunk, registry=self._registry, version=self._version, alert_rate=None):
                record = row.assessment
                self.take(shelf, Alert.of(record) if record.verdict == "novel" else record, row.source)
        self.state = "file"
        stop.wait()
