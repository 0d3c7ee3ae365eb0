import json

import eddycast
from eddycast.studies import jets, jets_events
from eddycast.studies.stages import Size


def test_the_study_keeps_to_the_protocol_and_writes_every_figure(cli, monkeypatch, tmp_path):
    counts = {"solver_members": 4, "emulator_members": 4, "other_members": 4, "spin_up": 5}
    size = Size(64, 320, (40,), 40, 40, {"local": 10}, 1, 10, **counts)
    monkeypatch.setattr(jets, "LAPTOP", size)
    monkeypatch.setattr(jets, "_RUNS", 2)
    monkeypatch.setattr(jets, "TEST_BETAS", (0.75, 1.65))
    monkeypatch.setattr(jets_events, "HORIZONS", {4: 6, 2: 6})
    monkeypatch.setattr(jets_events, "_SEARCH_STEPS", 80)
    monkeypatch.setattr(jets_events, "BETA", 0.9)
    train, trainings = eddycast.train, {}

    def train_quickly(data, *, out, from_model, settings, **_):
        # Each network would take ten seconds to compile.
        model = train(data, architecture="linear", out=out)
        trainings[out.stem] = model.ranges["beta"], from_model and from_model.stem, settings

    monkeypatch.setattr(eddycast, "train", train_quickly)
    (tmp_path / "jets").mkdir()
    (tmp_path / "jets/test.nc").write_text("mine")
    assert "holds test.nc" in cli("reproduce jets").refusal

    summary = cli("reproduce jets --seed 1 --overwrite --json").summary
    assert trainings["local-pretrained"][:2] == ((0.9, 0.9), None)
    betas, source, settings = trainings["local-tuned-40-slowly"]
    assert (betas, source, settings["learning_rate"]) == ((0.3, 2.7), "local-pretrained", 6e-3 / 50)
    assert trainings["local-events"][2]["rollout"] == 4
    assert len(summary["transitions"]) == 4 and len(summary["data"]) == 2
    figures = {path.stem for path in (tmp_path / "jets").glob("*.png")}
    assert figures == {"figure1", "figure2", "figure5", "figure6", "data"}
    assert json.loads((tmp_path / "jets/jets.json").read_text())["data"] == summary["data"]
