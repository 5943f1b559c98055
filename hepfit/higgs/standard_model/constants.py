"""Standard Model constants. Masses are in GeV and collision energies in TeV."""

VEV = 246.0
HIGGS_MASS = 125.0
TOP_MASS = 172.5
BOTTOM_RUNNING_MASS = 4.18
BOTTOM_POLE_MASS = 4.75
TAU_MASS = 1.777
MUON_MASS = 0.10566
W_MASS = 80.385
Z_MASS = 91.1876

# The gauge couplings and the weak mixing angle at the Z mass.
ALPHA_EM = 1 / 128.9
ALPHA_S = 0.118
SIN2_THETA_W = 0.2312

TEVATRON_ENERGY = 1.96
RUN1_ENERGIES = (7.0, 8.0)
RUN2_ENERGY = 13.0
ENERGIES = (TEVATRON_ENERGY, *RUN1_ENERGIES, RUN2_ENERGY, 13.6, 14.0)
