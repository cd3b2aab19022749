"""The photos that challenges show, and how they are chosen."""
