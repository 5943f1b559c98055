"""The rates of all bins as functions of the parameters, with their derivatives."""
