"""Classifiers for embeddings. Each keeps what it learns as arrays, so none needs pickle."""
