"""From scores to decisions, metrics and significance."""
