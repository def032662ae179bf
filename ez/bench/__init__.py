"""The benchmark behind `ez bench`. It needs only torch and NumPy; peers are optional."""
