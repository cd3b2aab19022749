"""Searches for the best captions, through the `Captioner` interface alone. Internal."""
