"""The measurements of `tpgn benchmark`. Internal."""
