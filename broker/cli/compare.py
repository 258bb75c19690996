"""`compare`: the paper's study, as one HTML report."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from broker.cli.console import note
from broker.cli.reading import reads_files
from broker.cli.train import Components, RecipeFile, Seed, Shards, read_shards, shard_cache
from broker.support.errors import BrokerError
from broker.support.extras import needs_extra

if TYPE_CHECKING:
    from broker.spectra.readers.options import ReadOptions


@reads_files
def compare(
    reading: "ReadOptions",
    paths: Annotated[
        list[Path] | None,
        Argument(metavar="[PATH...]", exists=True, help="Spectrum files, or folders. With none, the toys run alone."),
    ] = None,
    report: Annotated[Path, Option(dir_okay=False, help="The HTML file to write.")] = Path("compare.html"),
    top: Annotated[int, Option(metavar="N", min=1, max=1000, help="How many spectra each method picks.")] = 100,
    toys: Annotated[bool, Option(help="Whether to run the paper's toy problems too.")] = True,
    recipe: RecipeFile = None,
    components: Components = None,
    seed: Seed = None,
    shards: Shards = None,
) -> None:
    """Compare detectors on toy problems and on your spectra."""
    from broker.model.recipe import Recipe
    from broker.support.atomic import written_whole

    if not paths and not toys:
        raise BrokerError("there is nothing to compare: give a PATH, or leave out --no-toys")
    if report.suffix.lower() not in (".html", ".htm"):  # which also keeps it from replacing a spectrum
        raise BrokerError(f"--report must name an .html file, not {report}")
    settings = Recipe.read(recipe, components=components, seed=seed)
    with needs_extra("compare"):
        from broker.compare.report import render
        from broker.compare.spectra_study import study_spectra
        from broker.compare.toy_study import study_toys

    logging.getLogger("broker.model.training").setLevel(logging.WARNING)  # the study tells its own steps
    # A place that cannot be written fails now, not after the study.
    with written_whole(report) as draft, shard_cache(shards) as cache:
        spectra = study_spectra(read_shards(paths, reading, settings, cache), settings, top, note) if paths else None
        draft.write_text(render(study_toys(settings.seed, note) if toys else [], spectra), "utf-8")
    print(report)
