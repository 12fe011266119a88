"""What every other part uses: arrays, limits, progress, safe writing and printed tables."""
