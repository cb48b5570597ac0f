"""A recipe is a TOML file that says what to run. Three ship here, beside the demo's patents."""
