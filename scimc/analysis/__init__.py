"""Evaluations, metrics and figures."""
