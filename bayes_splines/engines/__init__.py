"""The numerics. Engines see matrices and penalty blocks, never a basis, a formula or a frame."""
