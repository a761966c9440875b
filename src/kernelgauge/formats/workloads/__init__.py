"""How each format makes its inputs and its models, and what its own check is."""
