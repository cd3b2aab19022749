"""Exports for TF Serving, a server that answers as it does, and a client for both. Internal."""
