"""Array primitives that run as NumPy for EM and compile with numba for NUTS."""
