"""Options that several commands share."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

Paths = Annotated[list[Path], Argument(metavar="PATH...", help="Spectrum files, or folders of them.", exists=True)]
OptionalPaths = Annotated[
    list[Path] | None, Argument(metavar="[PATH]...", help="Spectrum files, or folders of them.", exists=True)
]
Since = Annotated[
    str | None, Option(metavar="TIME", help="Only from a time (2026-03-01T18:00, in UTC) or an age (90m, 12h, 7d).")
]
Until = Annotated[str | None, Option(metavar="TIME", help="Only before this time or age.")]
RegistryUrl = Annotated[str, Option("--registry", help="The model registry: a folder or an s3:// URL.")]
FamiliarOnly = Annotated[
    bool,
    Option("--familiar-only", help="Call a spectrum out_of_scope if the model has no population of its own for it."),
]
AlertRate = Annotated[
    float | None, Option(min=0, max=1, help="Share of ordinary spectra that alert. Default: the model's own.")
]
Cluster = Annotated[
    str | None, Option(metavar="ADDRESS", help="A Dask scheduler to work on. Its workers must see the same files.")
]
Bootstrap = Annotated[str, Option(metavar="HOST:PORT", help="Kafka's bootstrap servers.")]
ExitWhenIdle = Annotated[
    float | None, Option(metavar="SECONDS", min=0, help="Exit after this long caught up with nothing to read.")
]
MetricsPort = Annotated[
    int | None,
    Option(metavar="N", min=0, max=65535, help="For /metrics, /healthz and /readyz. Default: 9464, or a free one."),
]
MetricsHost = Annotated[str, Option(metavar="ADDRESS", help="The address that the metrics port binds to.")]
ServeGroup = Annotated[
    str | None,
    Option(metavar="NAME", help="The consumer group that serve's instances share. Default: novelty-broker-serve."),
]

DEFAULT_REGISTRY = "models"

Command = Callable[..., None]


def option_group(name: str, build: Callable[..., object]) -> Callable[[Command], Command]:
    """A decorator that gives a command the options of `build`, and passes it the result as the parameter `name`."""
    shared = inspect.signature(build).parameters

    def decorate(command: Command) -> Command:
        own = [parameter for parameter in inspect.signature(command).parameters.values() if parameter.name != name]
        parameters = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in (*own, *shared.values())]

        @wraps(command)
        def with_options(**options: Any) -> None:
            built = build(**{option: options.pop(option) for option in shared})
            command(**options, **{name: built})

        with_options.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        with_options.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return with_options

    return decorate
