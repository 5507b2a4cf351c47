"""What a kernel has to do, counted in the units that its time follows."""
