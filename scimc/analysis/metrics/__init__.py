"""The scores, a file an analysis."""
