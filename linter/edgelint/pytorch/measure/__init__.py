"""Time, memory and noise, measured where the model runs."""
