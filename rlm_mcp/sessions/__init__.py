"""Sessions: their lifetime, their jobs, their sandbox processes and their store."""
