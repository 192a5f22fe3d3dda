"""Learners: functions from an oracle to a hypothesis."""
