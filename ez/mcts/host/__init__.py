"""Trees in the memory of the host, through the Cython binding."""
