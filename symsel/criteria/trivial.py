"""The errors of the trivial predictor, which a report shows beside the models'."""

from collections.abc import Iterator

from symsel.core.outcome import Outcome
from symsel.criteria.error import Error
from symsel.criteria.interface import Criterion, Score


class TrivialError(Criterion):
    """Each measure of error, of the trivial predictor that suits it."""

    any_target = True

    with_offset: bool = True

    def score(self, outcome: Outcome) -> Iterator[Score]:
        scores = list(Error().score(outcome.trivial(with_offset=self.with_offset)))
        if outcome.task == "classification":
            yield from scores
            return
        means = Error().score(outcome.trivial(with_offset=self.with_offset, squared=True))
        for of_median, of_mean in zip(scores, means, strict=True):
            yield of_mean if of_mean.name.startswith("rmse") else of_median
