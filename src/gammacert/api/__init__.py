"""The verbs, the smoothed model, and their results."""
