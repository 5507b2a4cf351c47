"""What lowering left in a .pte or a lowered program."""
