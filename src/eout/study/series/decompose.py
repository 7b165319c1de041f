"""First estimates of each series' season, slope and drivers. Arrays are series x periods, with NaN for gaps."""

import numpy as np

from eout.core.arrays import Array

TINY = 1e-300
DRIVER_EVIDENCE = 3.0  # An effect is shrunk to nothing unless its squared t statistic is above this.
PLAIN_MARGIN = 1.02
MOST_INDEPENDENT_SERIES = 10


def known_mean(values: Array, axis: int = 1) -> Array:
    """Return the mean of what is not NaN, or 0."""
    is_known = ~np.isnan(values)
    return np.where(is_known, values, 0).sum(axis) / np.maximum(is_known.sum(axis), 1)


def moving_mean(values: Array, length: int) -> Array:
    """Return the centred mean over `length` periods. Near a series' ends the window stops moving."""
    is_known, width = ~np.isnan(values), values.shape[1]
    sums, counts = np.zeros((2, len(values), width + 1))
    np.cumsum(np.where(is_known, values, 0), axis=1, out=sums[:, 1:])
    np.cumsum(is_known, axis=1, out=counts[:, 1:])
    first, rows = is_known.argmax(axis=1)[:, None], np.arange(len(values))[:, None] * (width + 1)
    total = count = np.zeros(1)
    for back in sorted({length // 2, (length - 1) // 2}):
        start = rows + np.maximum(np.arange(width) - back, first).clip(0, max(0, width - length))
        stop = start + min(length, width)
        total, count = (
            total + sums.take(stop) - sums.take(start),
            count + counts.take(stop) - counts.take(start),
        )
    return total / np.maximum(count, 1)


def by_phase(values: Array, n_phases: int) -> Array:
    """Return series x cycles x phases. The width is a whole number of cycles."""
    return values.reshape(len(values), -1, n_phases)


def phase_means(deviations: Array, n_phases: int) -> tuple[Array, Array]:
    """Return the mean of each phase, and the variance of such a mean, which is infinite if no phase recurs."""
    cycles = by_phase(deviations, n_phases)
    counts, means = (~np.isnan(cycles)).sum(axis=1), known_mean(cycles)
    freedom = np.maximum(counts - 1, 0).sum(axis=1)
    variance = np.nansum((cycles - means[:, None]) ** 2, axis=(1, 2)) / np.maximum(freedom, 1)
    variance *= known_mean(1 / np.where(counts > 0, counts, np.nan))
    means = np.where(counts > 0, means, np.nan)
    return means - known_mean(means)[:, None], np.where(
        freedom > np.sum(counts > 0, axis=1) / 3, variance, np.inf
    )


def shrunk_season(means: Array, variance: Array, prior: Array) -> Array:
    """Move from the `prior` towards the phases' own means as far as their noise allows (James and Stein)."""
    own = means - prior
    trust = 1 - variance / np.maximum(known_mean(own**2), TINY * np.maximum(1, np.nan_to_num(variance)))
    return prior + np.maximum(trust, 0)[:, None] * np.nan_to_num(own)


def shared_season(means: Array, variance: Array, first_phase: Array) -> Array:
    """Return the part of each series' relative season that the other series foretell."""
    phases, rows = np.arange(means.shape[1]), np.arange(len(means))[:, None]
    is_sound = np.isfinite(variance)
    aligned = np.nan_to_num(means[rows, (phases - first_phase[:, None]) % len(phases)]).clip(-1, 3)
    aligned *= is_sound[:, None]
    others = (aligned.sum(axis=0) - aligned) / np.maximum(is_sound.sum() - is_sound, 1)[:, None]
    products, squares = (aligned * others).sum(axis=1), (others**2).sum(axis=1) * is_sound
    usual = np.clip(products.sum() / max(squares.sum(), TINY), 0, 1)
    doubt = 4 * np.where(is_sound, variance, 1) + TINY  # A loading is usually within a half of the others'.
    loading = np.clip((products + usual * doubt) / (squares + doubt), 0, 2)
    return (loading[:, None] * others)[rows, (phases + first_phase[:, None]) % len(phases)]


def slopes(values: Array) -> Array:
    times = np.where(np.isnan(values), np.nan, np.arange(values.shape[1]))
    times -= known_mean(times)[:, None]
    return known_mean(times * values) / (known_mean(times**2) + 2)


def driver_effects(values: Array, drivers: Array, n_phases: int) -> tuple[Array, Array]:
    """Return what a unit of each driver adds to each series, and whether it adds that to the series' log.

    `drivers` is series x periods x drivers. An effect leans on that in the other series, as far as it is unsure.
    """
    size = known_mean(np.abs(values))[:, None]
    size[size == 0] = 1
    is_positive = np.nanmin(values, axis=1) > 0
    forms = np.stack([values / size, np.log(np.where(is_positive[:, None], values, 0 * values + 1))], axis=2)
    effects, variance, unexplained = _regress_steps(forms, drivers, n_phases)
    # Amounts mostly move by factors, so the plain form has to fit clearly better.
    is_relative = is_positive & (unexplained[:, 1] < PLAIN_MARGIN * unexplained[:, 0])
    effects, variance = (
        each[np.arange(len(values)), :, is_relative.astype(int)] for each in (effects, variance)
    )
    is_known = np.isfinite(variance)
    typical = known_mean(np.where(is_known, np.sqrt(variance), np.nan), axis=0) ** 2
    precision = 1 / (variance + typical + TINY**0.5)
    total = np.maximum(precision.sum(axis=0), TINY)
    # Series share their shocks, so many of them are worth only a few.
    n_worth = np.minimum(is_known.sum(axis=0), MOST_INDEPENDENT_SERIES)
    shared = _if_clear((precision * effects).sum(axis=0) / total, typical / np.maximum(n_worth, 1)) * (
        n_worth > 1
    )
    effects = shared + _if_clear(effects - shared, variance)
    return effects * np.where(is_relative[:, None], 1.0, size), is_relative


def _if_clear(effects: Array, variance: Array) -> Array:
    doubt = DRIVER_EVIDENCE * variance
    return effects * (1 - np.divide(doubt, effects**2, out=np.ones(effects.shape), where=effects**2 > doubt))


def _regress_steps(targets: Array, drivers: Array, n_phases: int) -> tuple[Array, Array, Array]:
    """Return effects and their variances, as series x drivers x targets, and each target's unexplained share.

    Steps are free of the level, and their usual size in each phase is taken out, so no season passes for a driver.
    """
    both, n_targets = np.concatenate([targets, drivers], axis=2), targets.shape[2]
    steps = np.diff(both, axis=1, prepend=np.nan)
    is_known = ~np.isnan(steps[:, :, 0])
    steps[~is_known] = np.nan
    sizes = np.sqrt(known_mean(steps**2))
    sizes[sizes == 0] = 1
    n_phases = n_phases if both.shape[1] >= 3 * n_phases else 1
    cycles = (steps / sizes[:, None]).reshape(len(both), -1, n_phases, both.shape[2])
    steps = np.nan_to_num(cycles - known_mean(cycles)[:, None]).reshape(both.shape)
    y, X = steps[:, :, :n_targets], steps[:, :, n_targets:]
    inverse = np.linalg.inv(X.mT @ X + 0.1 * np.eye(X.shape[2]))
    effects, varies = inverse @ (X.mT @ y), (np.abs(X) > 1e-9).any(axis=1)
    freedom = is_known.sum(axis=1) - by_phase(is_known, n_phases).any(axis=1).sum(axis=1) - varies.sum(axis=1)
    squares = ((y - X @ effects) ** 2).sum(axis=1)
    variance = (squares / np.maximum(freedom, 1)[:, None])[:, None] * inverse.diagonal(axis1=1, axis2=2)[
        :, :, None
    ]
    units, is_sound = sizes[:, None, :n_targets] / sizes[:, n_targets:, None], varies & (freedom > 3)[:, None]
    variance = np.where(is_sound[:, :, None], variance * units**2, np.inf)
    return effects * units, variance, squares / np.maximum((y**2).sum(axis=1), TINY)
