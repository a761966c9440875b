"""Rules that plant faults in syntax trees, a file per family."""
