"""Settings, tables and files of jobs."""
