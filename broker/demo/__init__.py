"""The whole broker in one process, with nothing to install."""
