from hypothesis import settings

pytest_plugins = ["tests.rig.models", "tests.rig.browser", "tests.rig.cluster", "tests.rig.kafka", "tests.rig.receiver"]

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")
