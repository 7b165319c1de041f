"""The words that move a model's prediction most. Each occurs in many training rows."""

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.model.contributions import word_effects
from eout.model.model import Model
from eout.model.words import UNSPACED_RUN
from eout.study.evaluation.assess import Json

MOST_WORDS = 10
LEAST_SHARE = 0.3  # Of the strongest word's effect. Below it, chance has a large part.
PART_SHARE = 0.7


def strongest_words(model: Model, context: Context) -> list[Json]:
    """Return, for each text column, the words that point most to each class, or to higher and lower values."""
    schema, found = model.schema, []
    for name in schema.texts:
        words = [word for column, word in schema.words if column == name]
        if not words:
            continue
        effects = word_effects(schema, model.ensemble, model.profile, name, context)
        if not model.target.classes:
            effects = np.hstack([effects, -effects])
        for towards, its_effects in zip(model.target.classes or ("higher", "lower"), effects.T, strict=True):
            if strongest := _strongest(words, its_effects):
                found.append({"column": name, "towards": towards, "words": strongest})
    return found


def _strongest(words: list[str], effects: Array) -> list[Json]:
    least = max(LEAST_SHARE * effects.max(), 1e-9 * np.ptp(effects))
    order = np.argsort(-effects, kind="stable")[: np.count_nonzero(effects > least)]
    strong = {words[position]: float(effects[position]) for position in order[: 10 * MOST_WORDS]}

    def adds_little(word: str) -> bool:
        """Without spaces, a word also turns up with a part of its neighbour."""
        parts = (effect for part, effect in strong.items() if part != word and part in word)
        return bool(UNSPACED_RUN.match(word)) and max(parts, default=0) > PART_SHARE * strong[word]

    return [{"word": word, "effect": strong[word]} for word in strong if not adds_little(word)][:MOST_WORDS]
