"""Read HistFactory XML with the semantics of ROOT."""
