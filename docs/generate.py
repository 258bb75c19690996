"""Writes metrics.md from the declarations: `make generated`."""

from pathlib import Path

from broker.stream.runtime.metrics import PREFIX, ServeMetrics
from broker.stream.track.metrics import TrackMetrics
from broker.stream.watch.metrics import WatchMetrics

COMMANDS = {"serve": ServeMetrics, "watch": WatchMetrics, "track": TrackMetrics}
SUFFIXES = {"counter": "_total", "info": "_info"}
INTRODUCTION = """\
# Metrics

<!-- Written by `make generated` from the metrics.py files under broker/stream. -->

You want to see what the broker is doing, or to graph it. `serve`, `watch` and `track` each give Prometheus metrics on
their [`--metrics-port`](service.md):

```sh
curl -s localhost:9464/metrics | grep ^novelty_broker
```

The usual `process_*` metrics are there too. Labels take the values listed, or names from the model, so no sender can
multiply the series. [The runbook](runbook.md) says what to do when one of the alert rules fires.
"""


def section(command: str, metrics) -> str:
    rows = [f"\n## `{command}`\n", "| Metric | Type | Label | Meaning |", "|---|---|---|---|"]
    for family in metrics.registry.collect():
        if family.name.startswith(PREFIX):
            pairs = dict.fromkeys(
                pair for sample in family.samples for pair in sample.labels.items() if pair[0] != "le"
            )
            label = ", ".join(f"`{name}`" for name in metrics.label_names.get(family.name, ()))
            label += f": {', '.join(value for _, value in pairs)}" if pairs else ""
            name, kind = family.name + SUFFIXES.get(family.type, ""), family.type.replace("info", "gauge")
            rows.append(f"| `{name}` | {kind} | {label} | {family.documentation} |")
    return "\n".join(rows) + "\n"


def files() -> dict[Path, bytes]:
    page = INTRODUCTION + "".join(section(command, metrics()) for command, metrics in COMMANDS.items())
    return {Path(__file__).with_name("metrics.md"): page.encode()}


if __name__ == "__main__":
    for path, content in files().items():
        path.write_bytes(content)
