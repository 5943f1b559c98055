"""Read histograms and trees from ROOT files with uproot."""
