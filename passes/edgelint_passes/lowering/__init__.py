"""A small model of ExecuTorch's lowering, on edgelint's own graphs. It names no backend."""
