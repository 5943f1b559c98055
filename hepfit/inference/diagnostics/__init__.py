"""Diagnostics of a fit: pulls, correlations, impacts, yields and the goodness of fit."""
