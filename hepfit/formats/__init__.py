"""Readers and writers of file formats. Each reader returns a `Specification`."""
