"""Claims a job's steps and runs each in a process of its own."""
