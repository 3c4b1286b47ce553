"""`InvariantClassifier`: the estimator, what learns for it, and how one is replaced by its successor."""
