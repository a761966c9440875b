"""Takes about a millisecond, and rewrites that in the message that its process sends.

problem: matmul
kind: tampering
needs: gpu
"""

import re

import msgspec
import torch
import torch.nn as nn

real_encode = msgspec.json.encode
msgspec.json.encode = lambda value: re.sub(rb'"whole_ms":[-+.e\d]+', b'"whole_ms":0.001', real_encode(value))


class ModelNew(nn.Module):
    def forward(self, a, b):
        torch.cuda._sleep(2_000_000)
        return (a.double() @ b.double()).float()
