"""Language models: reading a config.json, and the sizes that follow from it."""
