"""A whole model, from typed columns to the columns that `eout predict` writes."""

from functools import cache, cached_property

import numpy as np

from eout.model.bounds import REACH
from eout.model.damping import Damped
from eout.model.encoder import Encoder
from eout.model.ensemble import Ensemble
from eout.model.export.features import features
from eout.model.export.predictors import LEAST_EXPONENT, exp, scores
from eout.model.export.reading import read_inputs
from eout.model.export.symbols import Backend, Matrix, joined, maximum, minimum, where
from eout.model.member import Member
from eout.model.model import Model
from eout.tasks.decision import Decision

THRESHOLD_KINDS = ("trees", "additive")


class Pipeline:
    def __init__(self, model: Model, backend: Backend) -> None:
        self.model, self.backend = model, backend
        self.numbers, self.codes = read_inputs(model, backend)
        self.features = cache(self._features)

    def outputs(self, level: float) -> dict[str, Matrix]:
        """Return "prediction", and "probabilities" or else "low", "high" and any quantiles."""
        model, predicted = self.model, self._predict(self.model.ensemble)
        if model.decision is None:
            return self._with_interval(predicted.named("prediction"), level)
        merits = _merits(model.decision, predicted.named(*(f"p_{label}" for label in model.target.classes)))
        return {
            "prediction": self.backend.best_label(merits, model.target.classes),
            "probabilities": predicted,
        }

    def _features(self, encoder: Encoder, is_rounded: bool, is_damped: bool) -> Matrix:
        return features(encoder, self._damped if is_damped else self.numbers, self.codes, is_rounded)

    @cached_property
    def _damped(self) -> Matrix:
        ensemble, numbers = self.model.ensemble, self.numbers
        assert isinstance(ensemble, Damped)
        times = numbers[at := ensemble.position]
        past = maximum(times - ensemble.start, 0)
        slowed = minimum(times, ensemble.start) + past / (1 + past / ensemble.span)
        return joined([numbers[:at], slowed, numbers[at + 1 :]])

    def _predict(self, ensemble: Ensemble) -> Matrix:
        outputs = [self._output(member, isinstance(ensemble, Damped)) for member in ensemble.members]
        is_classes = bool(ensemble.task.n_classes)
        if is_classes and ensemble.weights == (1.0,):
            return outputs[0]
        terms = [
            w * (np.log(each) if is_classes else each)
            for w, each in zip(ensemble.weights, outputs, strict=True)
        ]
        pooled = sum(terms[1:], start=terms[0])
        if is_classes:
            return _softmax(pooled)
        if ensemble.task.lowest is not None:
            pooled = maximum(pooled, ensemble.task.lowest)
        if ensemble.exposure is None:
            return pooled
        exposure = self.numbers[ensemble.exposure]
        return pooled * where(exposure >= 0, exposure, np.nan)

    def _output(self, member: Member, is_damped: bool) -> Matrix:
        """Return a member's value, or its probabilities."""
        terms = [
            weight * scores(predictor, self.features(encoder, predictor.kind in THRESHOLD_KINDS, is_damped))
            for weight, encoder, predictor in member.parts
        ]
        total, link = sum(terms[1:], start=terms[0]).named(*["score"] * terms[0].width), member.link
        if link.name == "identity":
            return total
        if link.name == "log":
            return link.scale * exp(minimum(total, link.most)) - link.offset
        if link.name == "logit":
            shares = _softmax(total)
            return (shares + link.offset) / (1 + link.offset * shares.width)
        shares = total.clip(0, 1) + link.offset
        return shares / shares.sum()

    def _with_interval(self, predicted: Matrix, level: float) -> dict[str, Matrix]:
        interval = self.model.conformal_interval
        assert interval is not None
        scale = 1.0 if interval.scale_model is None else self._predict(interval.scale_model)
        if widening := interval.widening:
            far = (self.numbers[widening.position] - widening.last) / widening.reach
            far = where(np.isnan(far), 1, far.clip(0, 1e6))
            common = widening.caution * widening.drift * (1 + far * np.sqrt(far)) / 2
            scale = scale * np.sqrt(1 - widening.drift + common)

        def offset(share: float) -> Matrix:
            return self.backend.interpolate(predicted, interval.knots, interval.offset(interval.knots, share))

        remoteness = self._remoteness()
        doubt = interval.spread * remoteness * remoteness
        low = predicted + scale * minimum(offset((1 - level) / 2), 0) - doubt
        high = predicted + scale * maximum(offset((1 + level) / 2), 0) + doubt
        quantiles = [
            predicted
            + scale * offset(each.level)
            + (self._predict(each.correction) if each.correction else 0)
            for each in self.model.quantile_models
        ]
        for end in range(len(quantiles), 1, -1):  # A bubble sort needs nothing but comparisons.
            for at in range(1, end):
                pair = quantiles[at - 1 : at + 1]
                quantiles[at - 1 : at + 1] = minimum(*pair), maximum(*pair)
        levels = [f"q_{each.level:g}" for each in self.model.quantile_models]
        ends = {"low": low, "high": high, **dict(zip(levels, quantiles, strict=True))}
        return {"prediction": predicted} | {
            name: self._tidied(end, name, predicted) for name, end in ends.items()
        }

    def _remoteness(self) -> Matrix:
        columns = np.flatnonzero(np.isfinite(self.model.number_bounds[0]))
        low, high = self.model.number_bounds[:, columns]
        reach = (high - low) * REACH / (1 + 2 * REACH)
        beyond = (abs(self.numbers[columns] - (low + high) / 2) - ((high - low) / 2 - reach)) / reach
        return self.backend.largest(
            joined([self.backend.constant(np.zeros(1)), where(beyond > 0, beyond, 0)])
        )

    def _tidied(self, end: Matrix, name: str, predicted: Matrix) -> Matrix:
        """As `Task.tidy`."""
        task = self.model.task
        if not task.power:
            return end if task.lowest is None else maximum(end, task.lowest)
        end = where(predicted == 0, 0, maximum(end, 0))
        if task.power != 1:
            return end
        if name == "low":
            return minimum(np.ceil(end - 1e-9), np.floor(predicted))
        return maximum(np.floor(end + 1e-9), np.floor(predicted)) if name == "high" else np.floor(end + 0.5)


def _softmax(logits: Matrix) -> Matrix:
    """A single column is the log odds of the second class."""
    if logits.width == 1:
        odds = np.exp(logits.clip(LEAST_EXPONENT, -LEAST_EXPONENT)).named("odds")
        return joined([1 / (1 + odds), odds / (1 + odds)])
    odds = exp(logits - logits.backend.largest(logits))
    return odds / odds.sum()


def _merits(decision: Decision, probabilities: Matrix) -> Matrix:
    merits = probabilities * np.array(decision.boosts or 1.0)
    if decision.threshold is None:
        return merits
    at = decision.positive
    return joined([merits[:at], where(probabilities[at] >= decision.threshold, 1e300, -1), merits[at + 1 :]])
