import pytest

import eddycast
from eddycast import EddycastError
from eddycast.api import tune


def test_finds_a_better_rate_than_a_poor_default_and_resumes(process, small, cli, monkeypatch):
    process().to_netcdf("runs.nc")
    held = " ".join(f"--set {k}={v}" for k, v in small.items() if k != "learning_rate")
    command = f"tune runs.nc {held} --set learning_rate=1e-8,0.03 --updates 40 --trials 3 --seed 3"
    trained, train = [], tune.Lesson.learn

    def interrupted(*arguments, **options):
        trained.append(arguments[-1].name)
        if len(trained) == 3:
            raise KeyboardInterrupt
        return train(*arguments, **options)

    monkeypatch.setattr(tune.Lesson, "learn", interrupted)
    assert cli(f"{command} --out best.safetensors").code == 130
    summary = cli(f"{command} --out best.safetensors --json").summary
    assert trained == [f"trial-{number}.safetensors" for number in (0, 1, 2, 2)]
    scores = {each["settings"].get("learning_rate"): each["score"] for each in summary["trials"]}
    assert scores[0.03] < scores[None]
    best = eddycast.load_model("best.safetensors").describe()
    assert best["settings"]["learning_rate"] == 0.03
    assert best["training"]["held_out_scores"]["score"] == scores[0.03]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"architecture": "linear"}, "nothing to tune"),
        ({"settings": {"held_out": "0.1:0.3"}}, "how trials are scored"),
        ({"settings": {"widht": "8,16"}}, "did you mean 'width'"),
        ({"minutes": 0}, "minutes is 0"),
    ],
)
def test_a_search_that_makes_no_sense_is_refused(process, tmp_path, options, cause):
    with pytest.raises(EddycastError, match=cause):
        eddycast.tune(process(), out=tmp_path / "best.safetensors", **options)
    assert not list(tmp_path.iterdir())
