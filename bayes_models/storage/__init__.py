"""Saved fits: the schema, the file, and the migration from format 1."""
