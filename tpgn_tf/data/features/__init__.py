"""Feature vectors: computed from photos or given, and stored."""
