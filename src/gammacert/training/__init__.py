"""Training under the smoothing that will be certified."""
