"""Summaries of patent text from a language model, each paid for once."""
