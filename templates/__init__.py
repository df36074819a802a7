"""Jinja templates of the pages, the report and the mail."""
