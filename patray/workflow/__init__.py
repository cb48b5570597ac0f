"""Whole recipes: running their stages, and saying how far a folder has got."""
