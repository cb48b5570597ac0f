"""Grids of classifiers, compared on the same patents, and their report."""
