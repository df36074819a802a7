"""Reading, writing and simulating expression matrices. In memory, cells are rows."""
