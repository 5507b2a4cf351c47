"""What lowering will make of a program, and where its time will go."""
