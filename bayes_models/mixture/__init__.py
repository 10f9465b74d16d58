"""The mixture, written once: a gate times any components."""
