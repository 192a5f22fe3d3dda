"""Serial numba loops over plain arrays. Callers own threads, buffers and checks."""
