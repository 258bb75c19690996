"""The starter model, on the command line."""

from broker.cli.options import DEFAULT_REGISTRY, RegistryUrl


def add_starter(registry: RegistryUrl = DEFAULT_REGISTRY) -> None:
    """Copy the starter model into a registry, for serve. It is sharpest for SDSS."""
    from broker.model.store.registry import Registry
    from broker.model.store.starter import starter_model

    models = Registry(registry)
    version = models.add(starter_model())
    state = "the current model" if models.current() == version else "a version, which `models promote` makes current,"
    print(f"{version} is now {state} in {models.name}.")


def registry_or_starter(registry: str) -> str:
    """The starter stands in only for the default registry, so that a mistyped one is still an error."""
    from broker.model.store.registry import default_registry

    return default_registry() if registry == DEFAULT_REGISTRY else registry
