"""Plans the arenas of a lowered program, and checks a plan."""
