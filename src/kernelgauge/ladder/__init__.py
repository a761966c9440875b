"""The knowledge ladder: how many of a checker's survivors a model's inputs kill, as it is told more."""
