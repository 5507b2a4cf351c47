"""Really lowers, loads and runs a model, for `--lower`."""
