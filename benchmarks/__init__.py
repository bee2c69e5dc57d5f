"""Benchmarks of sliceward and comparable libraries. docs/benchmarks.md has the method and the results."""

import os

# Limit every library to one thread. This must precede their imports.
os.environ |= {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1", "NUMBA_NUM_THREADS": "1"}
