"""The schema of a saved fit or match, and the migration of format 1."""
