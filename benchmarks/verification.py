"""Time the scores against their peers, and verify a model against its own runs.

python benchmarks/verification.py speed RUNS.nc
python benchmarks/verification.py perfect MODEL RUNS.nc --runs 8
"""

import argparse
import time

import numpy as np
import scoringrules
import xarray as xr
from scipy.signal import find_peaks

import eddycast
from eddycast.events.jets import FALL, RISE, count_jets
from eddycast.report.summary import summarise
from eddycast.verification.scores import fair_crps

BETAS, SPIN_UP, STEPS = [0.45, 0.9, 1.65, 2.55], 500, 2000


def seconds(function, *arguments, **options):
    function(*arguments, **options)
    began = time.process_time()
    function(*arguments, **options)
    return time.process_time() - began


def count_with_scipy(profiles):
    points, count = profiles.shape[-1], 0
    spectra = np.fft.rfft(profiles) * np.exp(-((np.arange(points // 2 + 1) / 12) ** 4))
    for smooth in np.fft.irfft(spectra, points):
        cut = np.roll(smooth, -smooth.argmin()) / smooth.std()
        prominences = find_peaks(np.append(cut, cut[0]), prominence=0)[1]["prominences"]
        count = min(max(count, (prominences > RISE).sum()), (prominences > FALL).sum())


def speed(options):
    profiles = xr.load_dataset(options.data)["u"].to_numpy()
    profiles = profiles.reshape(-1, profiles.shape[-1])
    many = np.resize(profiles, (500, 2000, profiles.shape[-1]))
    ours, theirs = seconds(count_jets, many), seconds(count_with_scipy, many[0]) * len(many)
    print(f"jets, a million profiles: {ours:.2f} s, {theirs / ours:.0f}x SciPy's find_peaks")
    random = np.random.default_rng(0)
    for size in (8, 100):
        members = random.normal(size=(400_000 // size, size))
        truth = random.normal(size=len(members))
        ours = seconds(fair_crps, members, truth, -1)
        peers = {
            estimator: seconds(scoringrules.crps_ensemble, truth, members, estimator=estimator)
            for estimator in ("fair", "pwm")
        }
        ratios = ", ".join(f"{peer / ours:.1f}x its {name}" for name, peer in peers.items())
        print(f"fair CRPS of {size} members against scoringrules: {ratios}")


def perfect(options):
    ratios, failed = [], 0
    for trial in range(options.trials):
        truth = eddycast.forecast(
            options.model,
            options.data,
            member=0,
            settings={"beta": BETAS},
            members=options.runs,
            steps=SPIN_UP + STEPS,
            seed=trial,
        ).isel(time=slice(SPIN_UP, None))
        result = eddycast.verify(
            options.model, truth, leads=20, starts=64, count_jets=True, seed=trial
        )
        ratios.append(result["hellinger_ratio"].to_numpy().ravel())
        poor = [each["topic"] for each in summarise(result)["findings"] if each["status"] == "poor"]
        failed += bool(poor)
        print(ratios[-1].round(2), *poor, flush=True)
    print(
        f"Hellinger ratio {np.mean(ratios):.2f} ± {np.std(ratios, ddof=1):.2f}, above 1.25 in "
        f"{np.sum(np.array(ratios) > 1.25)} of {np.size(ratios)}; "
        f"{failed} of {options.trials} pages call something poor"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    timing, checking = commands.add_parser("speed"), commands.add_parser("perfect")
    checking.add_argument("model")
    checking.add_argument("--runs", type=int, default=8)
    checking.add_argument("--trials", type=int, default=6)
    for command, function in ((timing, speed), (checking, perfect)):
        command.add_argument("data", help="Runs of the beta-plane system.")
        command.set_defaults(run=function)
    options = parser.parse_args()
    options.run(options)
