"""Where quantize and dequantize nodes stand."""
