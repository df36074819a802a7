"""Numerical building blocks shared by methods and analyses."""
