"""How often people and machines pass."""
