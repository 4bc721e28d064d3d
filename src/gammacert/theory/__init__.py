"""The mathematics behind every certificate. Nothing here meets a model or a file."""
