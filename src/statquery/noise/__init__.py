"""Flip matrices, their estimation, and metrics against the true labels."""
