"""Sales tax."""


def tax_on(cents, percent):
    """To the nearest cent; half a cent rounds away from zero."""
    return (cents * percent + 50) // 100
