"""The stored run: facts, no scores."""
