"""One module for each form in which captions come."""
