"""Results, for a person. With --json, none of this runs."""
