"""Metrics, their intervals, and the scores of a model."""
