"""Tests the two papers' claims on Flickr8k, and writes the tables of the results page."""
