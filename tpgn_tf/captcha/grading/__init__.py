"""Whether an answer describes its photo, and whether an attempt passes."""
