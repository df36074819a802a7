"""Differential expression between two groups: edgeR's classic test and Wilcoxon's, on cells, truth and bulk."""
