"""Tables from files as people save them. Where a file could be read in two ways, the error names
the option that settles it."""
