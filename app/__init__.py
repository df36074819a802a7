"""The interfaces: pages, REST API and the `scimc` command."""
