"""Say why a spectrum is novel: the wavelengths responsible, a summary and a preview."""

import numpy as np

from broker.arrays import Floats
from broker.detect.split import KNEE, SHAPE_BIN, SHAPE_KNEE
from broker.detect.windows import unbin
from broker.model.assessment import Explanation, Feature, Preview
from broker.spectra.lines import line_within


def explain(row, detectors, recipe, kind, cluster):
    grid = recipe.preprocessing.grid
    model = detectors.fisher.means[cluster]
    features = []
    if detectors.misfit:
        scan = detectors.misfit.model.scan(row.flux, row.ivar)
        model = unbin(np.sinh(scan.shape.fit.model) * SHAPE_KNEE, SHAPE_BIN, grid.size)[0]
        for window, values in scan.maps:
            b = abs(values[0]).argmax()
            rest = grid.wavelength([(b - 2) * window.width, (b + 3) * window.width])
            line = line_within(*rest, emission=values[0, b] > 0)
            features.append(
                Feature(
                    rest=tuple(rest.round(1)),
                    observed=tuple((rest * (1 + row.redshift[0])).round(1)),
                    sign="excess" if values[0, b] > 0 else "deficit",
                    strength=round(float(abs(values[0, b])), 1),
                    line=line and line.name,
                )
            )
    features.sort(key=lambda f: -f.strength)
    j = np.arange(0, grid.size, 5)
    listed = lambda a: [None if v != v else v for v in a[j].astype(float).round(3).tolist()]
    noise = np.where(row.ivar[0] > 0, row.ivar[0], np.nan) ** -0.5
    preview = Preview(
        wavelength=grid.wavelength(j).round(1).tolist(),
        flux=listed(row.flux[0]),
        model=listed(model),
        noise=listed(noise),
    )
    summary = f"{features[0].sign} at {features[0].rest[0]:.0f} Å" if features else f"member of rare family {cluster}"
    return Explanation(summary=summary, features=features[:1], preview=preview)
