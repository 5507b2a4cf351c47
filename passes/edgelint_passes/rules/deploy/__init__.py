"""What stops a model from lowering, loading or giving right results."""
