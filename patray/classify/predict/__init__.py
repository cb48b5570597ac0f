"""Classifying new patents with a model folder."""
