"""Turns a run's events into a report, log lines and metrics."""
