"""The splitting of rows into batches."""

import pytest

from hepfit.numerics.arrays import split_by_memory


@pytest.mark.parametrize(
    ("row_count", "row_size", "expected"),
    [
        (0, 10, []),
        (4, 10, [[0, 1], [2, 3]]),
        (3, 10, [[0, 1, 2]]),
        (2, 1000, [[0], [1]]),
    ],
)
def test_split_by_memory_gives_equal_batches_within_budget(row_count, row_size, expected):
    batches = split_by_memory(row_count, row_size, max_element_count=30)
    assert [batch.tolist() for batch in batches] == expected
