"""AdaBoost. After Freund and Schapire (1997), and Schapire, Freund, Bartlett and Lee (1998) on margins."""

import numpy as np
from matplotlib.colors import ListedColormap
from numpy.random import Generator

from eout import AdaBoostClassifier, DecisionStump, DecisionTreeClassifier, plot, theory
from eout.core.arrays import Array
from eout.lessons.page import BLUE, GREEN, GREY, ORANGE, Page
from eout.lessons.worlds import error_rate, flip

# Ten rows that no stump gets right, but a vote of three does.
TEN_ROWS = np.array(
    [[1, 5], [2, 2], [4, 8], [5.5, 9], [7, 7.5], [3.2, 1], [4.5, 5], [6.5, 3.5], [8.5, 8.5], [9, 2]]
)
TEN_LABELS = np.repeat([1, -1], 5)
# A row for each hypothesis and a column for each example: 1 where it is right.
CORRECT = np.array([[1, 0, 1, 1], [0, 1, 1, 0], [0, 1, 0, 1], [1, 1, 0, 0]])


def run(page: Page, rows: int, rounds: int, noise: float, seed: int) -> None:
    watch_three_rounds(page)
    play_the_game(page)
    keep_boosting(page, np.random.default_rng(seed), rows, rounds, noise)


def watch_three_rounds(page: Page) -> None:
    page.part(
        "Round by round",
        "A stump cuts once, along one input. Each round finds the stump with the least weighted error, and then moves "
        "weight to the rows that it got wrong, until they hold half. A marker's area is its row's weight.",
    )
    X, y = TEN_ROWS, TEN_LABELS
    model = AdaBoostClassifier(DecisionStump(), n_estimators=3).fit(X, y)
    afterwards = []
    for done, stump in enumerate(model.estimators_):
        ax = page.axes(f"Round {done + 1}: error {model.errors_[done]:.2f}, vote {model.votes_[done]:.2f}")
        plot.decision_boundary(stump, X, y, ax=ax, sizes=1500 * model.distribution(X, y, done), legend=False)
        afterwards.append(model.distribution(X, y, done + 1) @ (stump.predict(X) != y))
    plot.decision_boundary(model, X, y, ax=page.axes("The weighted vote"), sizes=150, legend=False)
    alone, together = min(error_rate(stump, X, y) for stump in model.estimators_), error_rate(model, X, y)
    page.found(
        f"The best stump is wrong on {alone:.0%} of the rows, and the vote of three on {together:.0%}. Under the new "
        f"weights, the last stump's error is {afterwards[-1]:.0%}, so the next one must find something new.",
        alone=alone,
        together=together,
        afterwards=afterwards,
    )


def play_the_game(page: Page) -> None:
    page.part(
        "Good and evil distributions",
        "A weak learner must beat one half under every distribution on the examples. A distribution is good if some "
        "hypothesis does so, and evil if none does. The hardest one is found by a linear program. Each table shows "
        "who is right, the distribution below, and each hypothesis's error under it.",
    )
    even = np.full(4, 0.25)
    three, four = theory.weak_learner_game(CORRECT[:3]), theory.weak_learner_game(CORRECT)
    cases = {
        "Good: even weights": (CORRECT[:3], even),
        "Evil: the hardest weights": (CORRECT[:3], three.distribution),
        "With h4, even the hardest is good": (CORRECT, four.distribution),
    }
    best = []
    for title, (correct, weights) in cases.items():
        errors = (1 - correct) @ weights
        best.append(errors.min())
        ax = page.axes(title, xlabel="weight of each example")
        ax.pcolormesh(correct, cmap=ListedColormap(["#f8d9c2", "#cfe8db"]), edgecolors="white", linewidth=2)
        for (row, column), right in np.ndenumerate(correct):
            ax.text(column + 0.5, row + 0.5, "✓" if right else "✗", ha="center", va="center", size=16)
        ax.set_xticks(np.arange(4) + 0.5, [f"{weight:.0%}" for weight in weights], size=11)
        labels = [f"h{row + 1}\n{error:.0%} wrong" for row, error in enumerate(errors)]
        ax.set_yticks(np.arange(len(correct)) + 0.5, labels, size=10)
        ax.invert_yaxis()
    page.found(
        f"Under even weights, the best of three hypotheses is wrong on {best[0]:.0%}. Under the evil distribution it "
        f"is wrong on {best[1]:.0%}, and boosting would stall. With a fourth hypothesis, no distribution pushes the "
        f"best error above {best[2]:.0%}, so some weighted vote is right on every example.",
        best_errors=best,
    )


def keep_boosting(page: Page, rng: Generator, rows: int, rounds: int, noise: float) -> None:
    page.part(
        "Margins, and why it resists overfitting",
        f"Boost trees of depth 4 on {rows:,} rows of five inputs, where +1 lies outside a sphere. A row's margin is "
        "the share of the vote for its label less the share against. Boosting goes on raising the smallest margins "
        "after every row is right, and the bounds on E_out depend on margins, not on the number of rounds.",
    )

    def sphere(rows: int) -> tuple[Array, Array]:
        X = rng.normal(size=(rows, 5))
        return X, flip(rng, np.where((X**2).sum(axis=1) > 4.35, 1, -1), noise)

    (X, y), test = sphere(rows), sphere(4000)
    model = AdaBoostClassifier(DecisionTreeClassifier(max_depth=4), n_estimators=rounds, random_state=0).fit(
        X, y
    )
    margins = np.array(list(model.staged_margins(X, y)))
    e_in = (margins <= 0).mean(axis=1)
    e_out = np.array([np.mean(predicted != test[1]) for predicted in model.staged_predict(test[0])])
    fitted, counts = int(e_in.argmin()), np.arange(1, len(e_in) + 1)

    ax = page.axes("The error after each round", xlabel="rounds", ylabel="share wrong", xscale="log")
    ax.plot(counts, e_out, color=BLUE, label="E_out")
    ax.plot(counts, e_in, color=ORANGE, label="E_in")
    ax.plot(counts, model.error_bounds_, "--", color=GREY, label="bound on E_in")
    ax.set_ylim(-0.01, 1.5 * e_out.max())
    ax.legend()
    ax = page.axes("The training rows' margins", xlabel="margin", ylabel="share of rows below it")
    for done, colour in ((fitted // 3, ORANGE), (fitted, GREEN), (len(e_in) - 1, BLUE)):
        ax.ecdf(margins[done], color=colour, label=f"round {done + 1:,}")
    ax.axvline(0, color=GREY, linestyle=":")
    ax.legend(loc="lower right")
    page.found(
        f"E_in reached its lowest, {e_in[fitted]:.1%}, in round {fitted + 1:,}. From there to round {len(e_in):,}, "
        f"the smallest margin went from {margins[fitted].min():.3f} to {margins[-1].min():.3f}, and E_out from "
        f"{e_out[fitted]:.1%} to {e_out[-1]:.1%}. Wrong labels do harm, since they draw the most weight: "
        "turn the noise knob to see.",
        e_in=e_in,
        e_out=e_out,
        bound=model.error_bounds_,
        least_margins=margins.min(axis=1),
    )
