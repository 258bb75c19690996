import os
from pathlib import Path

from hypothesis import settings

pytest_plugins = [
    "tests.rig.kafka",
    "tests.rig.workers",
    "tests.rig.models",
    "tests.rig.groups",
    "tests.rig.browser",
    "tests.rig.cluster",
    "tests.rig.receiver",
    "tests.rig.s3",
]

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

for folder in ("prometheus/usr/bin", "kubernetes/bin"):  # Where .ci/install puts programs.
    os.environ["PATH"] += f"{os.pathsep}{Path(__file__).parents[1] / '.cache' / folder}"
