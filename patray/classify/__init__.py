"""Training classifiers, and predicting with them."""
