"""What is known of each backend, one file each. catalogue.py lists them."""
