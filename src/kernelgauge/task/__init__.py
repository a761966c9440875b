"""A task and its parts: workloads, arguments, recipes, and the solution that answers it."""
