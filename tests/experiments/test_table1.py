import numpy as np
import pytest
from PIL import Image

from htmtwin.experiments import table1
from htmtwin.experiments.statistics import auc
from htmtwin.plots import save_figure


def test_the_default_falls_monotonically_within_two_points_of_the_paper(htmtwin, tmp_path, monkeypatch):
    figures = {}
    monkeypatch.setattr(table1, "save_figure", lambda *given: figures.update({save_figure(*given).name: given[0]}))
    result = htmtwin("reproduce", "table1", "--json", "--out", "run").json
    paper, measured = (np.array([row[key] for row in result["rows"]]) for key in ("paper", "measured"))
    assert paper.tolist() == [80.87, 80.52, 80.40, 80.06, 79.81, 79.36]
    assert (np.diff(measured) < 0).all()
    assert np.abs(measured - paper).max() < 2
    assert 0.5 < result["auc_0_vs_1"] < result["auc_0_vs_5"] < 1
    assert "chosen to fit" in result["notes"][0]
    drawn = [text.get_text() for text in figures["fig3.png"].axes[1].get_legend().get_texts()]
    assert drawn == [f"{errors}: {mean:.2f}%" for errors, mean in enumerate(measured)]
    for name in ("fig2.png", "fig3.png"):
        with Image.open(tmp_path / "run" / name) as picture:
            assert np.asarray(picture).std() > 10


def test_a_design_that_takes_no_words_is_refused(htmtwin):
    finished = htmtwin("reproduce", "table1", "--design", "tiny")
    assert finished.status == 2
    assert "ten glyphs wide" in finished.err


def test_auc_worked_by_hand():
    assert auc([3, 2], [2, 1]) == pytest.approx(3.5 / 4)
