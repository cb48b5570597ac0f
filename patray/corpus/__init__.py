"""Patents as one table: reading files into a corpus, and streaming one."""
