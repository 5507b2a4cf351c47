"""The calls that scripts/calibrate.py times."""
