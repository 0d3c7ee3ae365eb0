"""The paper's Stochastic Transformer in plain PyTorch: the peer in emulators.py.

It needs only PyTorch, so it can run in an environment of its own. It prints its speeds as JSON.
"""

import json
import sys
import time

import torch
from torch import nn

HISTORY, DEPTH, HEADS, MEMBERS, BATCH = 2, 4, 16, 2, 256


class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.attention_norm, self.perceptron_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.query = nn.Linear(width, width, bias=False)
        self.key_value = nn.Linear(width + 1, 2 * width, bias=False)
        self.perceptron = nn.Sequential(
            nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, tokens, beta, noise=None):
        normed = self.attention_norm(tokens)
        pairs = self.key_value(torch.cat([normed, beta.expand(-1, HISTORY, -1)], dim=-1))
        if noise is not None:
            pairs = torch.cat([noise, pairs], dim=1)
        mask = torch.ones(HISTORY, pairs.shape[1], dtype=torch.bool).tril(pairs.shape[1] - HISTORY)
        query, key, value = (
            part.unflatten(-1, (HEADS, -1)).transpose(1, 2)
            for part in (self.query(normed), *pairs.chunk(2, dim=-1))
        )
        attended = nn.functional.scaled_dot_product_attention(query, key, value, mask)
        tokens = tokens + attended.transpose(1, 2).flatten(2)
        return tokens + self.perceptron(self.perceptron_norm(tokens))


class StochasticTransformer(nn.Module):
    def __init__(self, points):
        super().__init__()
        self.time = nn.Linear(1, points)
        self.noise = nn.Linear(points, 2 * points, bias=False)
        self.blocks = nn.ModuleList(Block(points) for _ in range(DEPTH))
        self.read_out = nn.Sequential(nn.LayerNorm(points), nn.Linear(points, points))

    def forward(self, windows, beta):
        spectra = torch.fft.rfft(windows)
        turn = torch.exp(-1j * spectra[:, -1:, 1:2].angle() * torch.arange(spectra.shape[-1]))
        angles = self.time(torch.arange(HISTORY, dtype=torch.float32)[:, None])
        encoding = torch.cat([angles[:, :1], angles[:, 1:].sin()], dim=1)
        tokens = torch.fft.irfft(spectra * turn) + encoding
        noise = self.noise(torch.randn_like(tokens[:, :1]))
        for index, block in enumerate(self.blocks):
            tokens = block(tokens, beta, None if index else noise)
        return torch.fft.irfft(torch.fft.rfft(self.read_out(tokens[:, -1:])) * turn.conj())


def per_core_second(work, units):
    """The best of several timings, after one that warms up."""
    seconds = []
    for _ in range(5):
        began = time.process_time()
        work()
        seconds.append(time.process_time() - began)
    return units / min(seconds[1:])


def main(points):
    torch.set_num_threads(1)
    torch.manual_seed(0)
    model = StochasticTransformer(points)
    optimiser = torch.optim.Adam(model.parameters(), 5e-4)

    @torch.inference_mode()
    def forecast(members, steps):
        windows, beta = torch.randn(members, HISTORY, points), torch.ones(members, 1, 1)
        for _ in range(steps):
            windows = torch.cat([windows[:, 1:], model(windows, beta)], dim=1)

    def update():
        windows, truth = torch.randn(BATCH, HISTORY + 1, points).split([HISTORY, 1], dim=1)
        beta = torch.ones(MEMBERS * BATCH, 1, 1)
        members = model(windows.repeat(MEMBERS, 1, 1), beta).unflatten(0, (MEMBERS, BATCH))
        crps = (members - truth).abs().mean() - (members[0] - members[1]).abs().mean() / 2
        amplitudes = [torch.fft.rfft(each, norm="forward").abs() for each in (members, truth)]
        optimiser.zero_grad()
        (crps + (amplitudes[0] - amplitudes[1]).abs().mean()).backward()
        optimiser.step()

    steps = max(per_core_second(lambda n=n: forecast(n, 1024 // n), 1024) for n in (128, 512))
    weights = sum(each.numel() for each in model.parameters())
    print(
        json.dumps({"weights": weights, "steps": steps, "samples": per_core_second(update, BATCH)})
    )


if __name__ == "__main__":
    main(int(sys.argv[1]))
