"""Plain text: the tokenising rule, batches, English inflections, language detection and privacy."""
