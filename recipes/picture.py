"""Draw the README's picture: `python recipes/picture.py RUNS.nc MEMBER`, from a 256² run."""

import sys
from pathlib import Path

import xarray as xr
from matplotlib.figure import Figure

import eddycast
from eddycast.report.drawing import colour_scale, field, tidy

run = xr.load_dataset(sys.argv[1])[["u"]].isel(member=[int(sys.argv[2])])
emulated = eddycast.forecast("jets", run, at=1, steps=run.sizes["time"] - 2, seed=0)
figure = Figure((9, 1.9), layout="constrained")
titles = f"solver, β = {run['beta'].item():g}", "emulator, from the same start"
for axes, title, each in zip(
    figure.subplots(1, 2, sharey=True), titles, (run, emulated), strict=True
):
    steps, scale = each["time"].to_numpy() / 100, colour_scale(run["u"].to_numpy())
    field(
        tidy(axes, "snapshot"),
        steps - steps[0],
        run["y"].to_numpy(),
        each["u"][0].to_numpy(),
        scale,
    )
    axes.set_title(title, fontsize=10, loc="left")
figure.axes[0].set_ylabel("latitude", fontsize=9)
figure.savefig(Path(__file__).parents[1] / "docs/jets.png", dpi=100)
