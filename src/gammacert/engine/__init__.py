"""Runs many inputs' searches at once, and fills each batch from all of them."""
