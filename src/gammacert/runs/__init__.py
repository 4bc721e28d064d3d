"""One run: its options, its claim, its records and their storage."""
