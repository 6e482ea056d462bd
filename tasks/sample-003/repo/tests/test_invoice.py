from shop.invoice import summary, total


def test_total_includes_tax():
    assert total([(2, 500), (1, 50)], 5) == 1103


def test_summary():
    assert summary([(1, 250)], 0) == "Amount due: $2.50"
