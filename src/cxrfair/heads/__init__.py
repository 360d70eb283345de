"""Classifiers on frozen embeddings, and what the embeddings reveal."""
