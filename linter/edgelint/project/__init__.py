"""The user's repository: its models, and the Python lines that made them."""
