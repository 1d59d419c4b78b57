"""How far apart two tables of stalls are, and how far apart sampling alone would put them."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

ENOUGH_SAMPLES = 5_000  # with fewer, a table is mostly noise


def totals(table: pd.DataFrame, by: Sequence[str], column: str) -> "pd.Series[float]":
    return table.groupby(list(by), observed=True)[column].sum().astype(float)


def shares(table: "pd.Series[float]") -> "pd.Series[float]":
    return table / (table.sum() or 1.0)


def table_error(measured: "pd.Series[float]", simulated: "pd.Series[float]") -> float:
    """Half the L1 distance of two tables, each normalised: 0 when they agree, 1 when they share nothing.

    >>> table_error(pd.Series({"a": 3, "b": 1}), pd.Series({"a": 10, "b": 10}))
    0.25
    """
    ours = shares(simulated).to_dict()
    common = sum(min(share, ours.get(key, 0.0)) for key, share in shares(measured).items())
    return max(0.0, 1.0 - float(common))


def stall_table_error(
    samples: pd.DataFrame, warp_states: pd.DataFrame, by: Sequence[str] = ("pc", "reason")
) -> float:
    """The table error between `Measurement.samples` and `KernelProfile.warp_states`."""
    return table_error(totals(samples, by, "samples"), totals(warp_states, by, "warp_cycles"))


def sampling_noise(truth: "pd.Series[float]", samples: int) -> float:
    """The table error to expect when that many independent samples are drawn from `truth`.

    Each cell is binomial, and de Moivre's formula gives its mean absolute deviation exactly.

    >>> round(sampling_noise(pd.Series([1.0, 1.0]), 100), 4)
    0.0398
    """
    from scipy.special import gammaln, xlog1py, xlogy  # a tenth of a second, which most runs are spared

    p = shares(truth).to_numpy()
    p = p[(p > 0) & (p < 1)]
    k = np.floor(samples * p) + 1
    log_choices = gammaln(samples + 1) - gammaln(k + 1) - gammaln(samples - k + 1)
    deviations = 2 * k * np.exp(log_choices + xlogy(k, p) + xlog1py(samples - k + 1, -p))
    return float(deviations.sum() / (2 * samples))
