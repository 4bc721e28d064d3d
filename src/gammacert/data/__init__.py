"""One small reader for each format. All give a `Dataset` of inputs that load on demand."""
