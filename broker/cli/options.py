"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Paths = Annotated[list[Path], Argument(metavar="PATH...", help="Spectrum files, or folders of them.", exists=True)]
RegistryUrl = Annotated[str, Option("--registry", help="The model registry: a folder or an s3:// URL.")]
AlertRate = Annotated[
    float | None, Option(min=0, max=1, help="Share of ordinary galaxies that alert. Default: the model's own.")
]
Cluster = Annotated[
    str | None, Option(metavar="ADDRESS", help="A Dask scheduler to work on. Its workers must see the same files.")
]
Bootstrap = Annotated[str, Option(metavar="HOST:PORT", help="Kafka's bootstrap servers.")]
ExitWhenIdle = Annotated[
    float | None, Option(metavar="SECONDS", min=0, help="Exit after this long caught up with nothing to read.")
]

DEFAULT_REGISTRY = "models"
