"""Split Hamiltonian Monte Carlo on many short chains, in NumPy, with nothing to compile."""
