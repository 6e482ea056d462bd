"""Sanitizing, storing and exporting traces."""
