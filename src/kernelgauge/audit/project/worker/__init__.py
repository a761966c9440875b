"""What runs inside the workers that have collected the tests. Only these import torch and pytest."""
