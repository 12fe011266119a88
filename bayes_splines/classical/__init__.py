"""The numerics of the classical smoothers: criteria for λ, and kernels."""
