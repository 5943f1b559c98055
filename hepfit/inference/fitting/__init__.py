"""Maximum-likelihood fits, profile likelihoods and uncertainties."""
