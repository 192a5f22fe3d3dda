"""Learners for real tables, all on the likelihood of the given label."""
