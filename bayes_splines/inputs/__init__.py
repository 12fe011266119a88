"""The one input layer: every fit type and entry point reads users' data through it."""
