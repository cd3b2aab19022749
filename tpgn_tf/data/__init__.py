"""Readers for the files that users bring, and the prepared data set. Internal."""
