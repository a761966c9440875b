"""Plant faults in a correct solution, and record what each does on each input."""
