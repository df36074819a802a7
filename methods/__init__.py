"""One module a method: a `METHOD` record and a pure function."""
