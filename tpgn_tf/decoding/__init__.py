"""Searches for captions, and the logits processors that constrain them."""
