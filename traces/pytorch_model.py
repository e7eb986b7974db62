"""Writes pytorch-v1.trace. README.md has the command."""

import torch
from torch import nn

import npusim


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(3, 16, 3, padding=1)
        self.pool = nn.MaxPool2d(2)
        self.norm = nn.LayerNorm(16)
        self.linear = nn.Linear(16, 16)

    def forward(self, image):
        features = self.pool(self.conv(image).relu())
        tokens = self.linear(self.norm(features.flatten(2).transpose(1, 2))).unsqueeze(1)
        return nn.functional.scaled_dot_product_attention(tokens, tokens, tokens, is_causal=True)


device = npusim.install("910b2", timing_only=True)
with torch.device("npu"):
    net = Net().half()
image = torch.empty(1, 3, 8, 8, dtype=torch.float16).npu()
net(image).sum().backward()
device.trace.save("pytorch-v1.trace")
