"""The validated input: pyhf JSON, its patches and the analysis file."""
