"""What runs inside an audit's workers. Only these import torch."""
