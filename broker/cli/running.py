"""What `serve`, `watch` and `track` do once they are set up."""

import gc
from typing import TYPE_CHECKING

from broker.cli.console import start_logging

if TYPE_CHECKING:
    from broker.stream.service import Service
    from broker.stream.track import Track
    from broker.stream.watch import Watch


def run_with_metrics(process: "Service | Watch | Track", host: str, port: int | None) -> None:
    """Run it until it stops, and answer for its metrics and health meanwhile."""
    from broker.stream.runtime.health import exposed

    start_logging(service=True)
    gc.freeze()  # The libraries stay for good, and searching them for garbage would stall a batch.
    with exposed(process.metrics.registry, process.health, host, port):
        process.run()
