"""Figures and tables, one file a subject. They run in the web process, from what the steps have stored."""
