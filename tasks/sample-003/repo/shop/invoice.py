"""An invoice is a list of (quantity, cents each) lines. Returned goods have a negative quantity."""

from shop.money import format_cents
from shop.tax import tax_on


def total(lines, tax_percent):
    net = sum(quantity * cents for quantity, cents in lines)
    return net + tax_on(net, tax_percent)


def summary(lines, tax_percent):
    return f"Amount due: {format_cents(total(lines, tax_percent))}"
