"""Loading past spectra as history."""

from broker.detect.changes.compact import compact
from broker.spectra.spectrum import Spectrum
from broker.stream.clients.publisher import Publisher


class Archive(Publisher):
    """Sends spectra straight to the `epochs` topic. They are not scored, and their arrival raises no alert."""

    role, partition = "epochs", 0

    def send(self, spectrum: Spectrum) -> None:
        """A spectrum with too few good pixels to compare is passed over."""
        if message := compact(spectrum, archived=True):
            self.send_encoded(spectrum.spectrum_id.encode(), message)
