"""Plumbing that knows no model: option checks, the memory limit, atomic writes."""
