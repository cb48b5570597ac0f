"""One reader for each format. `detect.read` chooses among them."""
