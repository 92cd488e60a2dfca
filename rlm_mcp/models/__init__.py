"""The one gate to model providers."""
