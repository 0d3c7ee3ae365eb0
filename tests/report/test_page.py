import base64
from html.parser import HTMLParser

import numpy as np
import pytest
import xarray as xr
from matplotlib.figure import Figure

import eddycast
from eddycast import EddycastError
from eddycast.report.page import Picture, Section, write_page

NAME = r"<script>$\nonsense{$"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.words = [], []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.words.append(data.strip())


@pytest.fixture(scope="module")
def result():
    """For two variables with no grid, one of them constant."""

    def runs(seed):
        noise = np.random.default_rng(seed).normal(size=(8, 200))
        dimensions = ("member", "time")
        fields = {
            NAME: (dimensions, noise, {"units": "$^^$"}),
            "still": (dimensions, 0 * noise + 3),
        }
        return xr.Dataset(fields, {"time": np.arange(200)})

    model = eddycast.train(runs(0), architecture="linear", seed=0)
    return eddycast.verify(model, runs(1), baseline=model, leads=2, starts=64, seed=0)


def test_the_page_stands_alone_and_keeps_text_as_text(result, tmp_path):
    extra = Section("<b>More</b>", "One & two\n\nThree", [Picture(Figure((2, 1)), '"><i>')])
    path = write_page(
        result, tmp_path / "a.html", title="<u>", introduction="<a>", sections=[extra]
    )
    page = Page(path)
    assert not {"script", "u", "i"} & {tag for tag, _ in page.tags}
    assert {"<u>", "<a>", "<b>More</b>", "One & two", "Three", '"><i>'} <= {*page.words}
    assert f"Truth: {NAME}" in page.words
    assert f"{result['hellinger_ratio'][0, 0].item():.2f}" in page.words
    sources = [attributes["src"] for _, attributes in page.tags if "src" in attributes]
    assert len(sources) == 9
    for source in sources:
        assert base64.b64decode(source.removeprefix("data:image/png;base64,"))[:4] == b"\x89PNG"
    links = [attributes["href"] for _, attributes in page.tags if "href" in attributes]
    assert all(link.startswith(("#", "data:")) for link in links)
    assert not any(attributes.get("class") == "badge poor" for _, attributes in page.tags)
    with pytest.raises(EddycastError, match="exists already"):
        write_page(result, path)
