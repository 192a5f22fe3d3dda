"""SQ dimension, lower bounds and experiments."""
