"""Run one of an audit's mutants on its witness again, beside the correct kernel."""
