"""A run as one HTML page, with its tables as CSV and LaTeX."""
