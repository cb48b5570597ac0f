"""CPC and IPC symbols: their spellings, ancestors and titles."""
