"""Measured joules, from NVML and RAPL."""
