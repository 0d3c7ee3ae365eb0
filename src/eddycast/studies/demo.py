"""The main job in a few minutes: simulate jets, learn an emulator, forecast, and verify it."""

import time
from pathlib import Path
from typing import NamedTuple

import xarray as xr

import eddycast
from eddycast.data.atomic import PathLike, require_writable
from eddycast.progress import say
from eddycast.report.page import Picture, Section, write_page
from eddycast.systems.settings import Given

PAGE = "demo.html"


class Size(NamedTuple):
    n: int = 128
    spin_up: int = 60
    training_betas: tuple[float, ...] = (0.55, 0.75, 1.05, 1.3, 1.6, 2.0)
    training_steps: int = 400
    unseen_beta: float = 0.9
    unseen_runs: int = 4
    unseen_steps: int = 300
    minutes: float = 0.7
    forecast_members: int = 1000
    forecast_steps: int = 100


SIZE = Size()


def demo(
    out: PathLike = "eddycast-demo", *, seed: int | None = None, overwrite: bool = False
) -> xr.Dataset:
    """Write runs, a model, a forecast and `demo.html` in the folder `out`.

    Returns the verification. After an interruption, the same call keeps what is finished.
    """
    folder = Path(out).expanduser()
    page = require_writable(folder / PAGE, overwrite)
    training, truth = folder / "training.nc", folder / "truth.nc"
    model, ensemble = folder / "emulator.safetensors", folder / "forecast.nc"
    seeds = [None if seed is None else (seed + stage) % 2**53 for stage in range(5)]

    def wanted(path: Path, stage: str) -> bool:
        kept = path.exists() and not overwrite
        say(f"{stage}{f' (kept from {path})' * kept}")
        return not kept

    def simulate(path: Path, beta: Given, members: int, steps: int, seed: int | None) -> None:
        eddycast.simulate(
            "beta-plane",
            settings={"n": SIZE.n, "beta": beta},
            members=members,
            steps=steps,
            spin_up=SIZE.spin_up,
            seed=seed,
            out=path,
            overwrite=overwrite,
        ).close()

    if wanted(training, f"1/5 Simulating jets at {len(SIZE.training_betas)} values of β"):
        simulate(training, SIZE.training_betas, 1, SIZE.training_steps, seeds[0])
    if wanted(truth, f"2/5 Simulating the truth at β = {SIZE.unseen_beta}"):
        simulate(truth, SIZE.unseen_beta, SIZE.unseen_runs, SIZE.unseen_steps, seeds[1])
    if wanted(model, "3/5 Training an emulator"):
        eddycast.train(
            training, minutes=SIZE.minutes, seed=seeds[2], out=model, overwrite=overwrite
        )
    speed = ""
    if wanted(ensemble, f"4/5 Forecasting {SIZE.forecast_members:,} members"):
        began = time.perf_counter()
        eddycast.forecast(
            model,
            truth,
            member=0,
            at=SIZE.unseen_steps - SIZE.forecast_steps - 1,
            members=SIZE.forecast_members,
            steps=SIZE.forecast_steps,
            seed=seeds[3],
            out=ensemble,
            overwrite=overwrite,
        ).close()
        speed = f" It took {time.perf_counter() - began:.1f} s, compilation and the file included."
    say("5/5 Verifying")
    odds = _odds_section(model, truth, seeds[3])
    result = eddycast.verify(model, truth, count_jets=True, seed=seeds[4])
    title = "Zonal jets: solver and emulator"
    sections = [_forecast_section(truth, ensemble, speed), odds]
    write_page(
        result, page, title=title, introduction=_introduction(), sections=sections, overwrite=True
    )
    return result


def _introduction() -> str:
    betas = ", ".join(f"{beta:g}" for beta in SIZE.training_betas)
    return (
        f"Beta-plane turbulence was simulated on a {SIZE.n}² grid at β = {betas}, for "
        f"{SIZE.training_steps} snapshots each. An emulator of the zonal-mean wind U(y) was "
        f"trained on those runs for {60 * SIZE.minutes:.0f} seconds. Here it meets "
        f"{SIZE.unseen_runs} new runs of the solver at β = {SIZE.unseen_beta:g}, a value that it "
        "never saw.\n\n"
        "The forcing is random, so the two part ways in detail and should agree in their "
        "statistics. Runs this short leave wide error bars on the climate."
    )


def _odds_section(model: Path, truth: Path, seed: int | None) -> Section:
    """From the forecast's start, and with its noise."""
    at = SIZE.unseen_steps - SIZE.forecast_steps - 1
    later = eddycast.events(truth, member=0)
    later = later.isel(event=later["snapshot"] > at)
    odds = eddycast.events(
        model,
        truth,
        member=0,
        at=at,
        event="coalescence",
        members=SIZE.forecast_members,
        steps=SIZE.forecast_steps,
        seed=seed,
    )
    mergers = later["snapshot"].to_numpy()[later["kind"] == "coalescence"] - at
    outcome = f"had one after {mergers[0]} snapshots" if len(mergers) else "had none"
    low, high = odds["interval"].to_numpy()
    return Section(
        "The odds of a merger",
        f"From the same state, the emulator gives {float(odds['probability']):.1%} ({low:.1%} to "
        f"{high:.1%}) for a coalescence of jets within {SIZE.forecast_steps} snapshots. The "
        f"solver's own run {outcome}.",
        [Picture(eddycast.plot(odds), "The time to the first coalescence, with a 95% interval.")],
    )


def _forecast_section(truth: Path, ensemble: Path, speed: str) -> Section:
    with xr.open_dataset(truth) as runs:
        outcome = runs[["u"]].isel(member=[0], time=slice(-SIZE.forecast_steps, None)).load()
    return Section(
        "An ensemble forecast",
        f"{SIZE.forecast_members:,} members run on from one state of the solver for "
        f"{SIZE.forecast_steps} snapshots.{speed}",
        [
            Picture(eddycast.plot(outcome), "What the solver went on to do."),
            Picture(eddycast.plot(ensemble), "Members of the forecast, its mean and its spread."),
        ],
    )
