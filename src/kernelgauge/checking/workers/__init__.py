"""What runs inside the processes of a check. Only these import torch."""
