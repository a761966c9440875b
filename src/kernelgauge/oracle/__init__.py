"""The float64 answer, the measured bound around it, and the comparison."""
