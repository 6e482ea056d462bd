"""What one working bug fix costs, in dollars and joules."""

__version__ = "0.1.0"
