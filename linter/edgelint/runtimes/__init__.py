"""Reads what an app links from the files of its build. Nothing in them is run or loaded."""
