"""The studies as one HTML page that needs nothing else."""

from collections.abc import Sequence
from statistics import median

from jinja2 import Environment, PackageLoader, StrictUndefined

from broker.compare import figures, methods, spectra_study, toy_study
from broker.compare.spectra_study import SpectraStudy
from broker.compare.toy_study import ToyStudy
from broker.support.text import printable


def render(toys: Sequence[ToyStudy], spectra: SpectraStudy | None) -> str:
    """Either study may be left out."""
    pages = Environment(
        loader=PackageLoader("broker.compare", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters |= {"median": median, "printable": printable, "signed": _signed, "thousands": "{:,}".format}
    return pages.get_template("report.html").render(
        toys=toys,
        spectra=spectra,
        figures=figures,
        methods=methods,
        toy_study=toy_study,
        spectra_study=spectra_study,
    )


def _signed(value: float, digits: int = 4) -> str:
    return f"{value:.{digits}f}".replace("-", "−")
