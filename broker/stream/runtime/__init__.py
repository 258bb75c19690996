"""What every long-running command shares: transactions, the current model, health, metrics and signals."""
