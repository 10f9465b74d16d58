"""Shared figures, notebook displays and the HTML page."""
