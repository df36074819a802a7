"""What all methods share: the record, the registry and the runner."""
