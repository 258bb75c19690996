"""`models`: look at the registry, and choose which version scores."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from broker.cli.console import note
from broker.cli.options import DEFAULT_REGISTRY, RegistryUrl
from broker.support.errors import BrokerError, Cause
from broker.support.text import aligned, printable, tally

if TYPE_CHECKING:
    from broker.model.manifest import Manifest, PopulationSummary
    from broker.model.store.registry import Registry

models = Typer(no_args_is_help=True, help="List, show, compare, promote and roll back model versions.")

Json = Annotated[bool, Option("--json", help="Print JSON.")]
Force = Annotated[bool, Option("--force", help="Promote it even if it is unfit, lacks a population or catches less.")]
VERSION_HELP = "A version's full name, or its number, such as v2."


@models.command("list")
def list_versions(registry: RegistryUrl = DEFAULT_REGISTRY, json: Json = False) -> None:
    """List the versions, oldest first. A star marks the current one."""
    store = _open(registry)
    versions, current = store.versions(), store.current()
    if not versions:
        note(f"There is no model in {store.name}: run `novelty-broker train` first.")
    elif not json:
        print(f"  {'version':14} {'trained (UTC)':16} {'spectra':>9} {'populations':>11} {'alert rate':>10}")
    for version in versions:
        mark = "*" if version == current else " "
        try:
            m = store.manifest(version)
        except BrokerError as error:
            note(f"{mark} {version:14} {error}")
            continue
        counts = f"{m.training.spectra:9,} {len(m.populations):11} {m.recipe.alert_rate:10g}"
        print(m.model_dump_json() if json else f"{mark} {version:14} {m.created_at:%Y-%m-%d %H:%M} {counts}")


@models.command()
def show(
    version: Annotated[str | None, Argument(help=f"{VERSION_HELP} Default: the current one.")] = None,
    registry: RegistryUrl = DEFAULT_REGISTRY,
    json: Json = False,
) -> None:
    """Say what a version was trained on, and how it did on spectra that were held out."""
    manifest = _open(registry).load(version).manifest
    print(manifest.model_dump_json(indent=1) if json else describe(manifest))


@models.command()
def promote(
    version: Annotated[str, Argument(help=VERSION_HELP)], registry: RegistryUrl = DEFAULT_REGISTRY, force: Force = False
) -> None:
    """Make a version current, unless it is unfit or much worse than the current one. Running services follow."""
    print(f"{guarded_promotion(_open(registry), version, force=force)} is now current.")


@models.command()
def rollback(registry: RegistryUrl = DEFAULT_REGISTRY) -> None:
    """Undo the last promotion. Running services follow."""
    print(f"{_open(registry).rollback()} is current again.")


def guarded_promotion(registry: "Registry", version: str, *, force: bool) -> str:
    from broker.check.versions import objections

    version = registry.manifest(version).version
    if not force and (found := objections(registry, version)):
        remedy = f"To promote it all the same: novelty-broker models promote {version} --force"
        raise BrokerError(f"{version} was not promoted, because {'; and '.join(found)}. {remedy}")
    return registry.promote(version)


def describe(manifest: "Manifest") -> str:
    """A version, for a person to read."""
    from broker.check import report

    recipe, training = manifest.recipe, manifest.training
    left_out = tally(training.left_out.items())
    rows = [
        ("Model", f"{manifest.version}, trained {manifest.created_at:%Y-%m-%d %H:%M} UTC with seed {recipe.seed}"),
        ("Trained on", f"{training.spectra:,} spectra" + "".join(f", {survey}" for survey in training.surveys)),
        ("Left out", f"{sum(training.left_out.values()):,}: {left_out}" if left_out else "none"),
        ("Alert rate", f"{recipe.alert_rate:g}, of which {recipe.rare_share:.0%} rare and the rest misfit"),
        ("Expect", f"{1e5 * recipe.alert_rate:,.0f} alerts per 100,000 spectra, with the 95% intervals below"),
    ]
    rows += _findings(manifest)
    for each in manifest.without_a_model:
        rows.append(("No model", f"{each.name} has {each.objects:,} of the objects it needs: add {each.more_needed}"))
    if few := [each.name for each in manifest.populations if recipe.alert_rate < each.calibration.smallest_measured_p]:
        rows.append(("Caution", f"the alert rate is extrapolated for {', '.join(few)}: train on more spectra"))
    lines = [f"{name:12} {text}" for name, text in rows]
    checked = ["", *report.lines(manifest.check, "checked on spectra held out of its fits")] if manifest.check else []
    return "\n".join(map(printable, [*lines, "", *aligned(list(map(_cells, manifest.populations))), *checked]))


def _findings(manifest: "Manifest") -> Iterator[tuple[str, str]]:
    """What training found out about its spectra."""
    if found := [(each.name, each.oddities) for each in manifest.populations if each.oddities]:
        yield "Oddities", f"{sum(count for _, count in found):,}, kept out of the misfit tests: {tally(found)}"
    if small := [each.name for each in manifest.populations if each.borrows_from]:
        yield (
            "Borrowed",
            f"a shipped shape for {', '.join(small)}: a few hundred objects of each would teach a sharper one",
        )
    junk = sum(manifest.training.left_out.get(reason, 0) for reason in ("no signal", *Cause))
    if junk > manifest.training.spectra:
        yield (
            "Warning",
            f"most of the spectra ({junk:,}) had no signal or could not be used, so the rest may be faulty too",
        )
    for each in manifest.populations:
        yield from (("Warning", f"{each.name}: {why}, and it takes that as ordinary") for why in each.cautions)


def _cells(population: "PopulationSummary") -> dict[str, str]:
    training, calibration, grid = population.training, population.calibration, population.grid
    return {
        "population": population.name,
        "spectra": f"{training.spectra:,}",
        "redshift": "{:g} to {:g}".format(*training.redshift_range),
        "S/N": "{:g} to {:g}".format(*training.snr_range),
        "grid (Å at rest)": f"{grid.first:.0f} to {grid.last:.0f}",
        "components": str(population.components),
        "alerts per 100,000": "{:,} to {:,}".format(*calibration.alerts_per_100k),
        "p measured to": f"{calibration.smallest_measured_p:g}",
    }


def _open(url: str) -> "Registry":
    from broker.model.store.registry import Registry

    return Registry(url)
