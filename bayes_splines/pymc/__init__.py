"""The PyMC model of a problem, and NUTS on it. Importing any module here imports PyMC."""
