"""One small adapter for each format. All give a `Model`."""
