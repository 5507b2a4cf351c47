"""The rules on live programs, as ExecuTorch passes."""
