"""Real parts for tests to drive. Only the model provider is scripted."""
