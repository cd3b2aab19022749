"""The benchmarks of `tpgn benchmark`, one module each, and what they share. Internal."""
