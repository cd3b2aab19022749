"""Reads captions. Each layout becomes a `Table`, and `columns` alone decides what is in it."""
