"""Pure functions from saved evidence to figures."""
