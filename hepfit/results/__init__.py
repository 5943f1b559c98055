"""The parts common to all results: warnings, provenance and tables."""
