"""What every other part stands on: kernels, threads, context and errors."""
