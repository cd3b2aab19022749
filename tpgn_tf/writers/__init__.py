"""Writes generated captions to files. Internal."""
