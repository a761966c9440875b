"""`check` over HTTP. Its routes are public, and none of its Python is."""
