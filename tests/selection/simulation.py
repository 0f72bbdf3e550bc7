"""Seeded simulations of the verdict. `python -m tests.selection.simulation` prints large ones."""

from itertools import product

import numpy as np

from symsel import Outcome, Score, Split
from symsel.criteria.error import Error
from symsel.selection.columns import compare_scores, error_column
from symsel.selection.learning import constant_rivals
from symsel.selection.recommendation import recommend

NOISES = {
    "normal": lambda rng, n: rng.normal(size=n),
    "lognormal": lambda rng, n: rng.lognormal(sigma=1.5, size=n),
    "cauchy": lambda rng, n: rng.standard_cauchy(n),
    "two-valued": lambda rng, n: rng.integers(2, size=n).astype(float),
    "mostly zeros": lambda rng, n: (rng.random(n) < 0.2) * rng.exponential(size=n),
    "two classes": lambda rng, n: rng.integers(2, size=n),
    "unbalanced classes": lambda rng, n: rng.choice(3, n, p=[0.7, 0.2, 0.1]),
}


def called_different(
    trials, *, models=2, seeds=3, examples=100, shares=(1, 1, 1), gap=0, paired=False, spread=1
):
    """How often some model is marked worse than the best; with a `gap`, than the first model.

    `shares` divide the variance of a model's mean between its seeds, the examples, and each
    seed's luck on each example. The first model leads by `gap` true standard errors of a gap, and
    its seeds vary `spread` times as much as the others'.
    """
    rng, count = np.random.default_rng([models, seeds, examples]), 0
    deviations = np.sqrt(np.divide(shares, sum(shares)) * [seeds, examples, seeds * examples])
    for _ in range(trials):
        shapes = (models, seeds, 1), (models, 1, examples), (models, seeds, examples)
        parts = [d * rng.normal(size=shape) for d, shape in zip(deviations, shapes, strict=True)]
        parts[0][0] *= spread
        terms = sum(parts) + 10 * rng.normal(size=(seeds if paired else 1, examples))
        terms[0] -= gap * 2**0.5
        runs = {
            str(model): [{"c": [Score.mean("s", t, better="lower", split="val")]} for t in rows]
            for model, rows in enumerate(terms)
        }
        [column] = compare_scores(runs, paired=paired)
        worse = [not (cell.preferred or cell.tied) for cell in column.cells.values()]
        count += np.mean(worse[1:]) if gap else any(worse)
    return count / trials


def recommended(trials, noise, *, examples, seeds=1, behaviour="constant", signal=0):
    """How often one of four models is recommended for labels that are `signal` x + noise.

    On top of the signal, a model predicts the noise's true median with a little jitter
    (`constant`), other draws of the noise (`memorised`), or half way between those (`shrunk`).
    """
    rng, draw, count = np.random.default_rng([examples, seeds]), NOISES[noise], 0
    classes, median = "classes" in noise, np.quantile(draw(rng, 99_999), 0.5, method="lower")
    weight = {"constant": 0.01, "shrunk": 0.5, "memorised": 1}[behaviour]

    def outcome(labels, known):
        guesses = draw(rng, examples)
        if classes:
            outputs = np.eye(3)[np.where(rng.random(examples) < weight, guesses, median)]
        else:
            outputs = known + median + weight * (guesses - median)
        return Outcome(None, Split(ids=np.arange(examples), targets=labels, outputs=outputs), None)

    for _ in range(trials):
        known = signal * rng.normal(size=examples) if signal else 0
        labels = known + draw(rng, examples)
        outcomes = {model: [outcome(labels, known) for _ in range(seeds)] for model in "abcd"}
        columns = compare_scores(
            {m: [{"error": [next(Error().score(o))]} for o in os] for m, os in outcomes.items()}
        )
        score = error_column(columns, "val").score
        rivals = constant_rivals(outcomes["a"][0], score, with_offset=True)
        count += recommend(columns, rivals, {}, by=score, caveats=[]).model is not None
    return count / trials


def print_tie_rates(trials):
    mixes = [(1, 0, 0), (9, 1, 0), (1, 1, 1), (3, 0, 1), (0, 0, 1), (0, 1, 0)]
    print("Called different, for each mix of seed, example and joint noise:", *mixes)
    for paired, models, seeds, n in product((False, True), (2, 4), (2, 3, 5), (4, 100)):
        setting = {"paired": paired, "models": models, "seeds": seeds, "examples": n}
        rates = (called_different(trials, shares=mix, **setting) for mix in mixes)
        print(setting, *(f"{rate:.1%}" for rate in rates), flush=True)
    for models, seeds in product((2, 4), (2, 3, 5)):
        setting = {"models": models, "seeds": seeds}
        rates = [called_different(trials, shares=mix, gap=5, **setting) for mix in mixes]
        print("A gap of 5 standard errors:", setting, *(f"{rate:.0%}" for rate in rates))
        rate = called_different(trials, shares=mixes[0], spread=5, **setting)
        print(f"No gap, but one model's seeds vary 5 times as much: {rate:.1%}", flush=True)


def print_noise_rates(trials):
    sizes = 4, 7, 20, 100
    print("Recommended, with this many validation examples:", *sizes)
    for noise, (how, seeds) in product(NOISES, [("constant", 1), ("shrunk", 3), ("memorised", 1)]):
        rates = (recommended(trials, noise, examples=n, seeds=seeds, behaviour=how) for n in sizes)
        print(noise, how, seeds, *(f"{rate:.1%}" for rate in rates), flush=True)
    for signal in (1, 3, 10):
        rates = (recommended(trials, "normal", examples=n, signal=signal) for n in sizes)
        print(f"A signal {signal} times the noise:", *(f"{rate:.0%}" for rate in rates))


if __name__ == "__main__":
    print_tie_rates(1000)
    print_noise_rates(300)
