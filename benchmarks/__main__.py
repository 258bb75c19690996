"""python -m benchmarks [TOPIC...] prints each figure, and its ratio to a peer timed in the same run."""

import sys
from importlib import import_module

TOPICS = (
    "scoring",
    "serving",
    "naming",
    "messages",
    "fitting",
    "training",
    "files",
    "formats",
    "subscribing",
    "watching",
    "tracking",
)

if __name__ == "__main__":
    for topic in sys.argv[1:] or TOPICS:
        if topic not in TOPICS:
            sys.exit(f"no benchmark named {topic}: choose from {', '.join(TOPICS)}")
        for what, ours, unit, peer in import_module(f"benchmarks.{topic}").measure():
            against = f"  peer {peer:,.4g} {unit}, ratio {peer / ours:.2f}" if peer else ""
            print(f"{what:64} {ours:>10,.4g} {unit}{against}", flush=True)
