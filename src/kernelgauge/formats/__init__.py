"""Read tasks and solutions as their users write them. Nothing above this package knows which format it was."""
