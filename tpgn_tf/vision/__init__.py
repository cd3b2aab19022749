"""The frozen networks that turn a photo into the feature vector v. Internal."""
