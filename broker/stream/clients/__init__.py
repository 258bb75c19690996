"""What pipelines and astronomers run: the publisher, the subscriber and the webhook."""
