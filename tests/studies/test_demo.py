import re

import xarray as xr

from eddycast.studies import demo


def test_the_demo_writes_one_page_on_an_unseen_beta_and_keeps_finished_work(
    cli, monkeypatch, tmp_path
):
    sizes = {"training_steps": 60, "unseen_steps": 40, "forecast_steps": 10, "forecast_members": 8}
    small = demo.Size(n=64, spin_up=5, training_betas=(0.6, 1.2), unseen_runs=2, minutes=0.02)
    monkeypatch.setattr(demo, "SIZE", small._replace(**sizes))
    folder = tmp_path / "eddycast-demo"

    assert cli("demo --seed 1 --json").summary["page"] == str(folder / "demo.html")
    page = (folder / "demo.html").read_text(encoding="utf-8")
    assert "An ensemble forecast" in page and "The odds of a merger" in page
    sources = re.findall(r'(?:src|href)="([^"#][^"]{0,9})', page)
    assert len(sources) > 5 and all(source.startswith("data:") for source in sources)
    forecast = xr.load_dataset(folder / "forecast.nc")
    assert set(forecast["beta"].to_numpy()) == {0.9}
    assert forecast["time"][-1] == xr.load_dataset(folder / "truth.nc")["time"][-1]

    assert "exists already" in cli("demo").refusal
    (folder / "demo.html").unlink()
    assert cli("demo").err.count("kept from") == 4
