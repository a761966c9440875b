"""A tiny kernel library, whose tests are about as strict as most."""
