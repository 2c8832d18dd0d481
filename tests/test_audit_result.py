"""What a user does with the result of an audit. The test on images downloads a ResNet-18 from the model hub."""

from pathlib import Path

import pandas as pd
import pytest
import torch
from PIL import Image

import nlc
from tests.helpers import blobs, cli, rows
from tests.test_audit import FLAGS, KINDS, OPTIONS, save


def noisy():
    arrays = blobs(90, spread=0.3)
    true, given = arrays["y_train"], arrays["y_train"].copy()
    given[:4] = (given[:4] + 1) % 3
    return arrays["x_train"], given, true


def test_from_a_folder_with_a_fault_to_a_clean_one(capsys):
    for number, kind in enumerate(KINDS):
        for n in range(15):
            save(f"set/{kind}/{n}.png", kind, 100 * number + n)
    save("set/plain/wrong.png", "=rows", 5000)
    Image.new("RGB", (32, 32)).save("set/plain/black.png")
    cli("audit", "set", "--out=run", *FLAGS)
    assert [(row["id"], row["fault"]) for row in rows("run/faults.csv")] == [("plain/black.png", "blank")]
    assert "faults         1 " in capsys.readouterr().out
    Path("run/review.csv").write_text("id,label,drop\nplain/black.png,,yes\n")
    cli("export", "run", "clean", "--above=0.5")
    assert Path("clean/=rows/wrong.png").exists()
    again = nlc.audit("clean", **OPTIONS)
    assert (again.summary["labels/count"], again.summary["labels/flagged"], again.faults) == (46, 0, [])
    assert again.apply("same", above=0.5).changes == []


def test_a_data_frame_comes_back_corrected_and_shows_as_text():
    x, given, true = noisy()
    names = pd.Series(["<b>cat", "dog", "fox"])
    frame = pd.DataFrame(x).add_prefix("x").assign(label=pd.Categorical(names[given])).set_axis(range(100, 190))
    before, result = frame.copy(), nlc.audit(frame)
    assert set(result.frame().query("flagged").id) == {"100", "101", "102", "103"}
    assert result.frame("strays").empty and "id" in result.frame("strays")
    shown = result._repr_html_()
    assert "4 of 90 labels" in shown and "&lt;b&gt;cat" in shown and "<b>cat" not in shown
    Path("review.csv").write_text("id,label,drop\n189,,yes\n")
    fixed = result.apply(above=0.5, review="review.csv")
    pd.testing.assert_frame_equal(fixed.data, frame.assign(label=pd.Categorical(names[true])).drop(189))
    pd.testing.assert_frame_equal(frame, before)


def test_arrays_come_back_corrected_even_if_they_were_shuffled_since():
    x, given, true = map(torch.from_numpy, noisy())
    result = nlc.audit(x, given)
    with pytest.raises(nlc.InputError, match="nothing was reviewed"):
        result.apply()
    x[:], given[:] = x.flip(0), given.flip(0)
    new_x, new_y = result.apply(above=0.5).data.values()
    assert torch.equal(new_x, x) and torch.equal(new_y, true.flip(0)) and not torch.equal(given, new_y)
