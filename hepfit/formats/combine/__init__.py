"""Read Combine datacards."""
