"""Names what is in a photo with nouns that the captioner never learned. Internal."""
