"""Ways to group the rows that could be groups of one subject, site or batch.

Holding out the levels of any important category makes validation worse, though new rows will have the same
levels. A key also shows that its levels were sampled one by one, and that is what is measured here.
"""

import calendar
import re
from typing import NamedTuple, cast

import numpy as np

from eout.core.arrays import Array
from eout.study.scenarios.survey import Survey, Variable, as_codes, equal_pairs, joint, level_means, roughness
from eout.table.inference.ids import named_as_id
from eout.table.names import words_of

LEAST_GROUPS = 5
MANY_GROUPS = 30  # With so many, new rows will bring new ones, however the column came about.
LEAST_PAIRS = 30
MOST_GROUP_SHARE = 0.4
LEAST_INTRACLASS_CORRELATION = 0.1
SMOOTH = 0.45  # The roughness, from level to level, of a measurement's effect. A key's is about 1.
CONSTANT = 0.95  # The share of the pairs within groups that agree in a trait of the group.
NEARLY_CONSTANT = 0.85  # The same, while some groups may still be merged.
LEAST_EXCESS = 0.1
CLUSTERED = 0.7  # The intraclass correlation of a measurement that tells groups apart.
TELLING_SHARE = 0.2  # Of the other columns. In a wide table, a few follow any category.
BY_SIZE = 0.8  # The correlation of a group's number with its mean target.
CLUSTERED_ROWS = 1500
CLUSTER_GAP = 2.0  # In one cloud, the ratio stays under about 1.9.
MOST_COMBINED_COLUMNS = 30
# Their levels come round again, so none is ever new.
CYCLES = {"hour", "day", "weekday", "week", "month", "quarter", "season"}
CYCLE_LABELS = {name.lower() for name in (*calendar.month_abbr[1:], *calendar.day_abbr)}


class Key(NamedTuple):
    columns: tuple[str, ...]  # Empty where the groups are clusters of rows.
    codes: Array  # Of the surveyed rows.
    is_named: bool  # Whether its one column names the groups, so that `--group` can be given it.


def candidate_keys(survey: Survey) -> list[Key]:
    """Return the groupings within which the target is alike, the likeliest to be the real key first."""
    repeating = [each for each in survey.variables if not each.reads_as_time and _repeats(each.codes)]
    keys = [
        Key((each.name,), each.codes, _holds_names(each))
        for each in repeating
        if (_shares_target(each.codes, survey) or _numbers_runs(each, survey))
        and _is_sampled_by_level(each, survey)
    ]

    def is_plausible(codes: Array | None) -> bool:
        return codes is not None and _repeats(codes) and _shares_target(codes, survey)

    if (combined := _constant_together(survey)) and is_plausible(combined.codes):
        # A number that several of these groups share, such as an age, is only a trait of theirs.
        finer = equal_pairs(combined.codes) / NEARLY_CONSTANT
        traits = {
            each.name
            for each in repeating
            if each.name in combined.columns and each.values is not None and not named_as_id(each.name)
        } - {key.columns[0] for key in keys if key.is_named and _is_more_than_a_trait(key.codes, survey)}
        keys = [key for key in keys if key.columns[0] not in traits or equal_pairs(key.codes) < finer] + [
            combined
        ]
    if not keys and is_plausible(clusters := _clusters(survey)):
        keys = [Key((), cast(Array, clusters), False)]
    keys = [key for key in keys if key.is_named or not _is_a_path(key.codes, survey)]
    keys.sort(
        key=lambda key: (not key.is_named, equal_pairs(key.codes), not named_as_id("".join(key.columns)))
    )
    # A pig's litter and diet only follow from the pig.
    return [
        key for rank, key in enumerate(keys) if not any(_settles(k.codes, key.codes) for k in keys[:rank])
    ]


def intraclass_correlation(codes: Array, values: Array) -> float:
    """Return the correlation between two rows of one group. `values` is rows x views."""
    counts, centred = np.bincount(codes), values - values.mean(axis=0)
    within = sum((np.bincount(codes, view) ** 2 / counts).sum() for view in centred.T)
    if not (total := (centred**2).sum()) or len(counts) == len(codes):
        return 0.0
    return float(1 - (total - within) / (len(codes) - len(counts)) / (total / (len(codes) - 1)))


def _repeats(codes: Array) -> bool:
    counts = np.bincount(codes)
    return (
        len(counts) >= LEAST_GROUPS
        and len(codes) - len(counts) >= LEAST_PAIRS
        and counts.max() <= MOST_GROUP_SHARE * len(codes)
    )


def _shares_target(codes: Array, survey: Survey) -> bool:
    """Say whether rows of a group are alike in what a line through the other numbers leaves of the target."""
    luck = 3 / np.sqrt(equal_pairs(codes))
    views = survey.targets, survey.unexplained_targets
    return max(intraclass_correlation(codes, view) for view in views) > max(
        luck, LEAST_INTRACLASS_CORRELATION
    )


def _numbers_runs(variable: Variable, survey: Survey) -> bool:
    """Say whether it names runs of rows that do not carry on from each other. They may differ in slope alone."""
    is_number = variable.values is not None and _holds_names(variable)
    return is_number and _comes_once(variable.codes) and not _is_a_path(variable.codes, survey)


def _is_more_than_a_trait(codes: Array, survey: Survey) -> bool:
    """Say whether the groups are filed together, or settle two columns besides their own."""
    return _comes_once(codes) or sum(_is_trait(each, codes) for each in survey.variables) > 2


def _is_a_path(codes: Array, survey: Survey) -> bool:
    """Say whether each group carries on from the one before, as stretches of one series do."""
    numbers = [each.codes / each.n_levels for each in survey.variables if each.values is not None]
    in_turn = np.argsort(np.unique(codes, return_index=True)[1])
    return roughness(level_means(codes, np.column_stack([*numbers, survey.targets]))[in_turn]) < SMOOTH


def _settles(some: Array, others: Array) -> bool:
    return equal_pairs(joint(some, others)) >= CONSTANT * equal_pairs(some)


def comes_in_runs(codes: Array) -> bool:
    """Say whether each group's rows lie together in the file, or nearly."""
    counts = np.bincount(codes)
    by_chance = counts @ (counts - 1) / len(codes)
    return bool(
        np.count_nonzero(np.diff(codes) == 0) - by_chance > 0.8 * (len(codes) - len(counts) - by_chance)
    )


def _comes_once(codes: Array) -> bool:
    """Say whether the file is done with each group after one run. A district that comes back each year is not."""
    return comes_in_runs(codes) and bool(np.count_nonzero(np.diff(codes)) < 2 * codes.max())


def crosses(some: Array, others: Array) -> bool:
    """Say whether no two rows agree in both, where chance would make many: a panel of keys by times."""
    by_chance = equal_pairs(some) * equal_pairs(others) / (len(some) * (len(some) - 1) / 2)
    return by_chance >= 10 and equal_pairs(joint(some, others)) <= 0.05 * by_chance


def _is_sampled_by_level(variable: Variable, survey: Survey) -> bool:
    name, codes, values, _ = variable
    labels, is_id = [str(label) for label in survey.labels(name)], named_as_id(name)
    if is_id and (values is None or variable.n_levels >= MANY_GROUPS or comes_in_runs(codes)):
        return True
    if not is_id and (
        CYCLES.intersection(words_of(name))
        or all(label[:3].lower() in CYCLE_LABELS for label in labels or [""])
    ):
        return False
    others = [other for other in survey.variables if other is not variable]
    traits = [o for o in others if 1 < o.n_levels <= variable.n_levels and _is_trait(o, codes)]
    is_key = is_id or (
        any(other.reads_as_time and crosses(codes, other.codes) for other in others)
        and _holds_names(variable)
    )
    if values is not None and _is_a_measurement(variable, traits, survey):
        # Firms in a panel are often numbered by size. The hour also crosses the date, but rises and falls.
        return is_key and (comes_in_runs(codes) or _ranks_the_target(variable, survey))
    is_numbered = bool(labels) and len({re.sub(r"\d+", "0", label) for label in labels}) == 1
    n_telling = len(traits) + sum(_is_fingerprint(other, codes) for other in others)
    return (
        is_key
        or (variable.n_levels >= MANY_GROUPS and _holds_names(variable))
        or (is_numbered and variable.n_levels >= 2 * LEAST_GROUPS)
        or _comes_once(codes)
        or any(crosses(codes, other.codes) for other in others)
        or n_telling >= max(2, TELLING_SHARE * len(others))
    )


def _ranks_the_target(variable: Variable, survey: Survey) -> bool:
    means = level_means(variable.codes, survey.targets)[:, 0]
    agreement = np.corrcoef(np.arange(len(means)), means)[0, 1] if np.ptp(means) else 0.0
    return variable.n_levels >= 2 * LEAST_GROUPS and bool(abs(agreement) > BY_SIZE)


def _is_trait(other: Variable, codes: Array) -> bool:
    """Say whether a column that varies is constant within each group."""
    is_varied = equal_pairs(other.codes) < 0.7 * len(codes) ** 2 / 2
    return is_varied and _settles(codes, other.codes)


def _is_fingerprint(other: Variable, codes: Array) -> bool:
    return (
        other.values is not None
        and not _settles(codes, other.codes)
        and intraclass_correlation(codes, other.codes[:, None].astype(np.float64)) > CLUSTERED
    )


def _is_a_measurement(variable: Variable, traits: list[Variable], survey: Survey) -> bool:
    """Say whether neighbouring values have like targets, or like values of another measurement."""
    codes, means = variable.codes, level_means(variable.codes, survey.targets)
    first = np.unique(codes, return_index=True)[1]
    for trait in (
        as_codes(trait.codes[first]) for trait in traits if 3 * trait.n_levels <= variable.n_levels
    ):
        means -= level_means(trait, means)[trait]  # Keys may have been handed out by diet or by region.
    return roughness(means) < SMOOTH or any(
        roughness(level_means(codes, other.codes[:, None])) < SMOOTH / 2 and _is_fingerprint(other, codes)
        for other in survey.variables[:MOST_COMBINED_COLUMNS]
        if other is not variable and other.values is not None and other.n_levels > variable.n_levels / 2
    )


def _holds_names(variable: Variable) -> bool:
    """Say whether the values could be names: labels, or whole numbers as a counter or a lottery hands them out."""
    if variable.values is None or named_as_id(variable.name):
        return True
    known = variable.values[~np.isnan(variable.values)]
    distinct = np.unique(known)
    places = (distinct - distinct[0]) / np.ptp(distinct)
    is_even = np.abs(places - np.linspace(0, 1, len(places))).max() < 1.4 / np.sqrt(len(places))
    return not (distinct % 1).any() and bool(
        is_even or np.mean(np.diff(known) < 0) < 0.1 * len(places) / len(known)
    )


def _constant_together(survey: Survey) -> Key | None:
    """Find traits, such as age, height and sex, whose values meet far more often than chance allows."""
    n_pairs = len(survey.rows) * (len(survey.rows) - 1) / 2
    chances = {
        each.name: equal_pairs(each.codes) / n_pairs for each in survey.variables if not each.reads_as_time
    }
    left = [each for each in survey.variables if 2 * LEAST_PAIRS / n_pairs < chances.get(each.name, 1) < 0.7]
    left = sorted(left, key=lambda each: chances[each.name])[:MOST_COMBINED_COLUMNS]
    for seed in left[:3]:
        names, codes, n_settled = [seed.name], seed.codes, 0
        while others := [each for each in left if each.name not in names]:
            agreements = [
                equal_pairs(joint(codes, each.codes)) / max(1, equal_pairs(codes)) for each in others
            ]
            agreement, best = max(
                zip(agreements, others, strict=True), key=lambda p: p[0] - chances[p[1].name]
            )
            if agreement - chances[best.name] < LEAST_EXCESS * (1 - chances[best.name]):
                break
            names, codes = [*names, best.name], joint(codes, best.codes)
            n_settled += agreement >= NEARLY_CONSTANT
        if (
            n_settled
            and codes.max() >= LEAST_GROUPS * 2
            and equal_pairs(codes) < CONSTANT * equal_pairs(seed.codes)
        ):
            return Key(tuple(names), codes, False)
    return None


def _clusters(survey: Survey) -> Array | None:
    """Find many tight clusters of rows, with a gap between the distances within them and those between."""
    numbers = [
        v.values
        for v in survey.variables
        if v.values is not None and v.can_order_rows and v.n_levels > MANY_GROUPS
    ]
    if len(numbers) < 2:
        return None
    from scipy.cluster.hierarchy import fcluster, linkage  # A slow import, which few tables need.

    X = np.column_stack(numbers[:MOST_COMBINED_COLUMNS])[:CLUSTERED_ROWS]
    low, high = np.nanquantile(X, [0.01, 0.99], axis=0) / 2
    tree = linkage(np.nan_to_num((X / 2 - low) / np.maximum(high - low, 1e-300), nan=0.5).clip(0, 1), "ward")
    heights, n_clusters = tree[:, 2], np.arange(2 * LEAST_GROUPS, len(X) // 3)
    # A few stragglers and close pairs of clusters would hide a gap between consecutive merges.
    cuts, margins = len(X) - n_clusters, np.maximum(1, n_clusters // 5)
    gaps = heights[cuts + margins - 1] / np.maximum(heights[cuts - margins], 1e-9)
    if not len(gaps) or gaps.max() < CLUSTER_GAP:
        return None
    codes = np.arange(len(survey.rows)) + len(X)
    codes[: len(X)] = fcluster(
        tree, (n_clusters - margins)[gaps.argmax()], "maxclust"
    )  # Rather merged than split.
    return as_codes(codes) if np.bincount(codes).max() <= MOST_GROUP_SHARE * len(X) else None
