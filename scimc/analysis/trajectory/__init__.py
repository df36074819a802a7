"""Orders of cells along a process: TSCAN's, and a principal graph in the manner of Monocle 3."""
