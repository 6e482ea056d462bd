"""Ranking and statistics, as pure functions."""
