"""The numerical methods. Nothing here knows of Kafka or files."""
