"""Tests the two papers' claims on COCO and Flickr8k, and writes the tables of the results page."""
