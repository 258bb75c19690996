from broker.stream.clients.heartbeats import HeartbeatMonitor

Pulse = HeartbeatMonitor
