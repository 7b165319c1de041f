"""Clusters and separated sources in words and figures."""

from collections.abc import Iterator

from eout.core.text import amount, counted, listed, percent
from eout.report.charts import Chart, Series, chart
from eout.report.layout import column_lines, first_notes, join_blocks, section, wrap
from eout.report.sentences import Json

STABLE, DOUBTFUL = 0.85, 0.6
MOST_CLUSTERS = 30
SCORES_PAST_K = 3
COLOURS = 10  # As many as page.css has.


def clusters_text(result: Json) -> str:
    clusters = result["clusters"][:MOST_CLUSTERS] if result["k"] > 1 else []
    more = result["k"] - MOST_CLUSTERS
    return join_blocks(
        wrap([f"{counted(result['rows'], result['unit'])} in {result['data']}."]),
        section("Columns", column_lines(result)),
        section("Notes", first_notes(result["notes"])),
        _score_table(result),
        *(
            section(cluster_heading(cluster, result["unit"]), cluster_lines(cluster, result))
            for cluster in clusters
        ),
        wrap([f"... and {more} smaller clusters; result.json has them all."] if more > 0 else []),
        wrap([choice_sentence(result), *stability_sentences(result)]),
    )


def choice_sentence(result: Json) -> str:
    k, units = result["k"], f"{result['unit']}s"
    if result["k_given"]:
        asked = f"{counted(k, 'cluster')}, as asked."
        if not result["has_clusters"]:
            return f"{asked} The data shows no clusters of its own" + (
                ": these are slices of one cloud." if k > 1 else "."
            )
        suggested = result["suggested_k"]
        return f"{asked} Without --k there would be {'as many' if suggested == k else suggested}."
    if k == 1:
        why = {
            "valleys": f"no k-means cut is both stable and along a clear valley, where the {units} thin out",
            "eigengap": "the graph that links similar texts does not fall into pieces",
        }[result["rule"]]
        why = why if len(result["scores"]) > 1 else f"there are too few distinct {units} to show any"
        return f"No clusters (k = 1): {why}. Give --k to split the {units} anyway."
    if result["rule"] == "eigengap":
        return f"{k} clusters: the graph that links similar texts falls most clearly into that many pieces."
    if result["parts"] == k and result["scores"][k - 1]["score"] < result["clear_score"]:
        return (
            f"{k} clusters, which overlap: the valleys between them are faint, but they are stable, and tighter "
            "than the parts of a uniform cloud."
        )
    joined = f" They are {result['parts']} k-means parts, joined where no valley divides them."
    return (
        f"{k} clusters: the most that are stable and have a clear valley between every two, where the {units} "
        f"thin out.{joined if result['parts'] > k else ''}"
    )


def stability_sentences(result: Json) -> list[str]:
    if result["stability"] is None:
        return []
    stability, resampling = result["stability"], result["resampling"]
    verdict = "stable" if stability >= STABLE else "fairly stable" if stability >= DOUBTFUL else "not stable"
    weak = [cluster["cluster"] for cluster in result["clusters"] if cluster["stability"] < DOUBTFUL]
    return [
        f"They are {verdict}: in {resampling['fits']} new fits, each to {resampling['share']:.0%} of the "
        f"{result['unit']}s, a cluster and its best match overlapped by {stability:.0%} on average."
        + (f" Do not rely on cluster{'s' * (len(weak) > 1)} {listed(weak)}." if weak else "")
    ]


def trait_phrase(trait: Json) -> str:
    kind, column, inside, outside = trait["kind"], trait["column"], trait["inside"], trait["outside"]
    if kind == "date":
        return f"{column} is {'later' if inside > outside else 'earlier'}: around {inside}, against {outside}"
    if kind in ("number", "mean"):
        middles = f"{'median' if kind == 'number' else 'mean'} {_number(inside)}, against {_number(outside)}"
        return f"{column} is {'higher' if inside > outside else 'lower'}: {middles}"
    verb = {"level": f"is {trait['value']}", "missing": "is missing", "word": f"has {trait['value']!r}"}[kind]
    return f"{column or 'the text'} {verb}: {inside:.0%}, against {outside:.0%}"


def cluster_figures(result: Json) -> Iterator[Chart]:
    picture, units = result["projection"], f"{result['unit']}s"
    points: dict[int, tuple[list[float], list[float]]] = {}
    for x, y, cluster in zip(picture["x"], picture["y"], picture["cluster"], strict=True):
        xs, ys = points.setdefault(cluster, ([], []))
        xs.append(x)
        ys.append(y)
    yield chart(
        f"The {units}, seen from their widest side",
        "first principal axis",
        "second principal axis",
        [Series(*points[cluster], "dots", cluster) for cluster in points],
        legend=[str(cluster) for cluster in range(result["k"])] if 1 < result["k"] <= COLOURS else (),
        note=f"These two axes hold {picture['explained']:.0%} of the spread; {len(picture['x']):,} {units} are shown.",
    )
    if len(scores := result["scores"]) > 1:
        explained = Series(
            [score["k"] for score in scores], [score["explained"] for score in scores], "marked"
        )
        chosen = Series((result["parts"],) * 2, (0, 1), "guide")
        yield chart("Each k", "k", "variance explained", [chosen, explained], y_as="share")


def _number(value: float) -> str:
    return f"{value:,.0f}" if value.is_integer() and abs(value) < 1e12 else amount(value)


def cluster_heading(cluster: Json, unit: str) -> str:
    size = f"{counted(cluster['size'], unit)} ({percent(cluster['share'])})"
    return f"Cluster {cluster['cluster']}: {size}, stability {cluster['stability']:.2f}"


def cluster_lines(cluster: Json, result: Json) -> list[str]:
    words: dict[str | None, list[str]] = {}
    for trait in cluster["traits"]:
        if trait["kind"] == "word":
            words.setdefault(trait["column"], []).append(trait["value"])
    lines = [trait_phrase(trait) for trait in cluster["traits"] if trait["kind"] != "word"]
    lines[:0] = [
        f"words{f' in {column}' if column else ''}: {', '.join(each)}" for column, each in words.items()
    ]
    return [
        *(lines or [f"close to the other {result['unit']}s in every way"]),
        f"typical: {listed(cluster['typical'])}",
    ]


def _score_table(result: Json) -> list[str]:
    last = max(result["parts"], result["suggested_k"]) + SCORES_PAST_K
    scores = [score for score in result["scores"][:last] if score["score"] is not None]
    if len(result["scores"]) < 2:
        return []
    if result["rule"] == "valleys":
        name, meaning = "shallowest valley", f"a valley of {result['clear_score']:g} standard errors is clear"
    else:
        name, meaning = "eigenvalue gap", "the largest gap suggests k"
    is_sampled = result["sampled_rows"] < result["rows"]
    return [
        f"Each k ({meaning})" + f", on {counted(result['sampled_rows'], result['unit'])}" * is_sampled,
        f"    k  variance explained  {name}",
        *(
            f"  {score['k']:3}  {score['explained']:18.1%}  {score['score']:{len(name)}.2f}"
            + "  <-" * (score["k"] == result["parts"])
            for score in scores
        ),
    ]
