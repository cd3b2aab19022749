"""The page on which a team describes photos."""
