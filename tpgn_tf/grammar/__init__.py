"""Constituency trees, and the dictionaries of rules that R-RNN generates from. Internal."""
