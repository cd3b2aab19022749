"""A captioner as LiteRT graphs: converting it, its folder, and decoding without TensorFlow."""
