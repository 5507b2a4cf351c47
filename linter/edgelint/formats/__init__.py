"""Reads model files into graphs, and writes them back. Start at model_file.py."""
