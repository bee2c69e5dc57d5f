"""Compilation with Numba. This is the only package that uses Numba's internals."""
