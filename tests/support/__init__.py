"""Oracles and input generators that the tests share."""
