"""The limits on which an export and its client agree."""

MAX_PIXELS = 50_000_000
MAX_BATCH_SIZE = 16
