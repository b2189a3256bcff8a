"""Text processing: normalization, tokenization, vocabularies and dependency parsing."""
