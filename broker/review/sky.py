"""Where to look an object up by its position."""

from urllib.parse import urlencode

from broker.spectra.objects import Observed, unit_vector

SIMBAD_RADIUS_ARCSEC = 10


def sky_links(observed: Observed) -> dict[str, str]:
    """The address at each site, or none for an object without a position."""
    if not unit_vector(observed.ra, observed.dec):
        return {}
    ra, dec = f"{observed.ra:.6f}", f"{observed.dec:.6f}"
    legacy = {"ra": ra, "dec": dec, "zoom": 16, "mark": f"{ra},{dec}"}
    simbad = {"Coord": f"{ra} {observed.dec:+.6f}", "Radius": SIMBAD_RADIUS_ARCSEC, "Radius.unit": "arcsec"}
    return {
        "SkyServer": f"https://skyserver.sdss.org/dr18/VisualTools/explore/summary?ra={ra}&dec={dec}",
        "Legacy Survey": f"https://www.legacysurvey.org/viewer?{urlencode(legacy)}",
        "SIMBAD": f"https://simbad.cds.unistra.fr/simbad/sim-coo?{urlencode(simbad)}",
    }
