from stats import mean, median


def test_mean():
    assert mean([1, 2, 6]) == 3


def test_median_of_odd_count():
    assert median([9, 1, 4]) == 4
