"""Groups planted among galaxies that a model has never seen, and `watch` without Kafka."""

import numpy as np
import pytest

from broker import planting, read_spectra
from broker.model.store.registry import Registry
from broker.model.training.trainer import train
from broker.stream.watch.announcements import Announcements
from broker.stream.watch.finder import GroupFinder
from tests.parts import shared


def watched(registry, records, earlier=(), **options):
    """The group alerts for some score records."""
    announced = Announcements(earlier)
    finder = GroupFinder(Registry(registry), announced.report, **options)
    for record in records:
        finder.add(record)
    finder.finish()
    return announced.outbox


def changed(records, **fields):
    return [record.model_copy(update=fields) for record in records]


def renamed(records, prefix):
    """Copies that pass for other objects."""
    return [
        each.model_copy(update={"spectrum_id": f"{prefix}{n}", "object_id": f"{prefix}{n}", "ra": None, "dec": None})
        for n, each in enumerate(records)
    ]


def shuffled(records, seed=0):
    return [records[n] for n in np.random.default_rng(seed).permutation(len(records))]


def ids(records):
    return {record.spectrum_id for record in records}


def with_flux(spectrum, flux):
    return spectrum.model_copy(update={"flux": flux.astype(spectrum.flux.dtype)})


def supernova(spectrum, rng):
    """One type Ia, at 16 to 48% of the host's median flux."""
    example = next(each for each in planting.held_out_supernovae() if each.source == "2001da")
    return planting.with_example(spectrum, example, rng.uniform(0.16, 0.48))


def line(wavelength, sigmas=3.5, km_s=120, observed=False):
    """Adds a line whose peak is so many times the median noise of a pixel."""

    def add(spectrum, _):
        centre = wavelength * (1 + spectrum.redshift * (not observed))
        strength = sigmas / planting.signal_to_noise(spectrum)
        return planting.with_lines(spectrum, [centre], [strength], km_s, np.random.default_rng(0))

    return add


def scaled_arm(join, width=1):
    """Scales all that lies redward of an observed wavelength by 1.5."""
    return lambda spectrum, _: with_flux(
        spectrum, spectrum.flux * 1.5 ** (0.5 + 0.5 * np.tanh((spectrum.wavelength - join) / width))
    )


def without_units(spectrum):
    """Flux in erg/s/cm²/Å, with `ivar` still for 1e-17 of that."""
    return with_flux(spectrum, spectrum.flux * 1e-17)


def misplaced(spectrum):
    return spectrum.model_copy(update={"redshift": spectrum.redshift + 0.01})


def wandering_bump(spectrum, rng):
    return line(rng.uniform(4300, 7800), 8, 1500, observed=True)(spectrum, rng)


def in_exposures(records, size, prefix="exposure"):
    """In exposures of this many fibres, or with no identifiers if `size` is None."""
    if size is None:
        return changed(records, exposure_id=None, fiber=None)
    return [
        each.model_copy(update={"exposure_id": f"{prefix}{n // size}", "fiber": n % size})
        for n, each in enumerate(records)
    ]


def fainter(spectrum, rng, factor=3):
    return planting.noisier(spectrum, planting.signal_to_noise(spectrum) / factor, rng)


def farther(spectrum, rng, stretch=1.13):
    """At a higher redshift: fainter, and without what has moved past the spectrograph's red end."""
    wavelength, faint = spectrum.wavelength * stretch, fainter(spectrum, rng, 2)
    moved = {"wavelength": wavelength, "redshift": (1 + spectrum.redshift) * stretch - 1}
    sodium = abs(spectrum.wavelength - 5894.6) < 9  # of the sky and the Milky Way, which would not move
    return faint.model_copy(update=moved | {"ivar": faint.ivar * (wavelength < 9200) * ~sodium})


class Survey:
    """The real galaxies, split by their place on the sky: about 1,000 are the stream, and the rest train a model."""

    def __init__(self, registry, galaxies, seed=0):
        places = np.unique([(round(each.ra, 2), round(each.dec, 2)) for each in galaxies], axis=0, return_inverse=True)[
            1
        ]
        in_stream = np.random.default_rng(seed).random(len(galaxies))[places.ravel()] < 0.54
        Registry(registry).add(train(each for each, streamed in zip(galaxies, in_stream, strict=True) if not streamed))
        self.registry, self.model = registry, Registry(registry).load()
        streamed = (each for each, streamed in zip(galaxies, in_stream, strict=True) if streamed)
        self.spectra = sorted(streamed, key=lambda each: (each.exposure_id, each.fiber))
        self.records = self.model.assess(self.spectra)

    def all(self, change, seed=0):
        rng = np.random.default_rng(seed)
        return self.model.assess(change(spectrum, rng) for spectrum in self.spectra)

    def planted(self, change, count=25, seed=0, among=None):
        """The stream in plate order with some galaxies changed, and the records of those."""
        rng, records = np.random.default_rng(seed), list(among or self.records)
        chosen = rng.choice(len(records), count, replace=False)
        group = self.model.assess(change(self.spectra[n], rng) for n in chosen)
        for n, record in zip(chosen, group, strict=True):
            records[n] = record
        return records, group


@pytest.fixture(scope="session")
def survey(tmp_path_factory):
    return Survey(tmp_path_factory.mktemp("survey"), list(read_spectra(shared("data/sdss/galaxies"))))
