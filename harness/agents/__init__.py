"""Adapters, tiers and pinned installs."""
