import re
from pathlib import Path

import xarray as xr

PAGE = (Path(__file__).parents[2] / "docs/odds-from-observations.md").read_text(encoding="utf-8")


def test_the_tutorial_runs_and_finds_beta(cli, tmp_path):
    (tmp_path / "model.toml").write_text(re.search(r"```toml\n(.*?)```", PAGE, re.S)[1])
    lines = re.findall(r"^eddycast (.*)", PAGE, re.M)
    summaries = {line.split()[0]: cli(f"{line} --json").summary for line in lines}
    assert summaries["assimilate"]["truth"]["rmse"] < 0.005
    odds = xr.load_dataset(tmp_path / "odds.nc")
    assert 0.6 < odds["beta"].mean() < 1 and 0 < odds["beta"].std() < 0.2
    low, high = summaries["events"]["interval"]
    assert 0 < low < summaries["events"]["probability"] < high < 1
