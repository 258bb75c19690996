"""Reaching Kafka, and reading its topics."""

from broker.stream.kafka.connection import Connection

__all__ = ["Connection"]
