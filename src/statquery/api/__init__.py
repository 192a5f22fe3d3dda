"""The public entry points and the fitted model."""
