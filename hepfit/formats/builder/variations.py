"""Convert the varied yields of a systematic to normsys and histosys modifiers."""

from collections.abc import Mapping

import numpy as np

from hepfit.errors import InputError
from hepfit.formats.builder.config import SystematicConfig
from hepfit.formats.builder.schema import PruneSection
from hepfit.numerics.arrays import Array
from hepfit.workspace.specification import JsonObject, build_histosys, build_normsys

_SMOOTHING_KERNEL = (1.0, 2.0, 1.0)


def build_systematic_modifiers(
    name: str,
    systematic: SystematicConfig,
    nominal: Array,
    variations: Mapping[str, float | Array],
    prune: PruneSection,
) -> list[JsonObject]:
    """Build the modifiers of one sample; each variation is a factor, or yields like `nominal`."""
    component = systematic.section.component
    if all(isinstance(variation, float) for variation in variations.values()):
        factors = _compute_constant_factors(systematic, variations)
        shapes = None
    else:
        varied_yields = _compute_varied_yields(systematic, nominal, variations)
        factors = _compute_normalization_factors(systematic, nominal, varied_yields)
        shapes = varied_yields / factors[:, None]
        if not np.isfinite(shapes).all():
            raise InputError(f"{systematic.location}: the varied yields are not finite")
    modifiers = []
    if component != "shape" and np.abs(factors - 1).max() > prune.normalization:
        modifiers.append(build_normsys(name, *factors))
    if component != "normalization" and shapes is not None:
        flat_nominal = nominal.ravel()
        if (np.abs(shapes - flat_nominal) > prune.shape * np.abs(flat_nominal)).any():
            modifiers.append(build_histosys(name, *shapes))
    return modifiers


def _compute_constant_factors(
    systematic: SystematicConfig, variations: Mapping[str, float | Array]
) -> Array:
    if systematic.section.component == "shape":
        raise InputError(
            f'{systematic.location}: a factor has no shape, so part = "shape" would have no effect'
        )
    factors = _complete_variations(np.ones(1), variations, systematic).ravel()
    if factors.min() <= 0:
        raise InputError(
            f"{systematic.location}: symmetrize gives the factor {factors.min():g}, which must be "
            "positive; give both up and down"
        )
    return factors


def _compute_varied_yields(
    systematic: SystematicConfig, nominal: Array, variations: Mapping[str, float | Array]
) -> Array:
    """Return the up and down yields, with shape (2, bin)."""
    yields_by_direction = {}
    for direction, variation in variations.items():
        yields = variation * nominal if isinstance(variation, float) else variation
        if systematic.section.smooth:
            yields = _smooth_variation(yields, nominal)
        yields_by_direction[direction] = yields
    return _complete_variations(nominal, yields_by_direction, systematic).reshape(2, -1)


def _compute_normalization_factors(
    systematic: SystematicConfig, nominal: Array, varied_yields: Array
) -> Array:
    """Return the ratios of the totals, or ones if a normsys cannot express them."""
    totals: Array = varied_yields.sum(axis=1)
    if (totals * nominal.sum() > 0).all():
        return totals / nominal.sum()
    component = systematic.section.component
    if component != "both" and (nominal.any() or varied_yields.any()):
        raise InputError(
            f'{systematic.location}: a total is 0 or changes sign, so part = "{component}" is '
            "undefined"
        )
    return np.ones(2)


def _complete_variations(
    nominal: Array, variations: Mapping[str, float | Array], systematic: SystematicConfig
) -> Array:
    """Stack up and down. A missing shift is 0 or, with symmetrize, minus the given shift."""
    up_shift = variations.get("up", nominal) - nominal
    down_shift = variations.get("down", nominal) - nominal
    if systematic.section.symmetrize:
        up_shift = (up_shift - down_shift) / len(variations)
        down_shift = -up_shift
    return np.array([nominal + up_shift, nominal + down_shift])


def _smooth_variation(varied: Array, nominal: Array) -> Array:
    """Average the ratio to the nominal over adjacent bins, weighted by yield; keep the total."""
    from scipy.ndimage import convolve1d  # slow to import

    is_positive = nominal > 0
    sums = np.array([varied, nominal]) * is_positive
    for axis in range(1, sums.ndim):
        sums = convolve1d(sums, _SMOOTHING_KERNEL, axis, mode="constant")
    varied_sums, nominal_sums = sums
    averaged = nominal * varied_sums / np.where(nominal_sums > 0, nominal_sums, 1.0)
    smoothed: Array = np.where(is_positive, averaged, varied)
    if smoothed.sum() * varied.sum() > 0:
        smoothed *= varied.sum() / smoothed.sum()
    return smoothed
