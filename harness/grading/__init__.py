"""Capturing an agent's changes and testing them."""
