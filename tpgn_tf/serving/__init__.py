"""Exports for TF Serving, and a client for it. Internal."""
