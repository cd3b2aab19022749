"""Reads photos, and finds them by name."""
