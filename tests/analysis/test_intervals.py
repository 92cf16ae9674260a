import math

import pytest
from scipy.stats import t

from specviz.analysis.intervals import student


@pytest.mark.parametrize("freedom", [1, 1.2, 2, 3.5, 7, 39, 41, 10_000, math.inf])
def test_students_t_is_scipys(freedom):
    for tail in (0.25, 0.025, 0.001, 0.0001):
        assert student(freedom, tail) == pytest.approx(t.isf(tail, freedom), rel=1e-4)
