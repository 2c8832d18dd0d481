"""Several annotators, and samples without a label. The test on images downloads a ResNet-18 from the model hub."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import nlc
from nlc.data import open_data
from nlc.errors import InputError
from nlc.judging import Labels, judge_features
from nlc.judging.annotators import Annotators
from nlc.protocol import Votes
from tests.helpers import blobs, cli, rows
from tests.test_audit import FLAGS, KINDS, save

NAMES = np.array(["ash", "birch", "cedar", "damson"])


def crowd(size=400):
    """A wide table and the true labels. Ann is careful, Bo guesses, and Cy calls every birch an ash."""
    arrays, rng = blobs(size, classes=4, spread=1.6), np.random.default_rng(1)
    true, guesses = arrays["y_train"], rng.integers(0, 4, (2, size))
    votes = {"ann": np.where(rng.random(size) < 0.1, guesses[0], true), "bo": guesses[1], "cy": true * (true != 1)}
    frame = pd.DataFrame(arrays["x_train"]).add_prefix("x").assign(id=[f"s{n}" for n in range(size)])
    return frame.assign(**{name: NAMES[labels] for name, labels in votes.items()}), NAMES[true]


def lengthened(wide):
    return wide.melt(
        [head for head in wide if head not in ("ann", "bo", "cy")], var_name="annotator", value_name="label"
    )


def cast(data):
    votes = data.votes
    triples = zip(votes.samples.tolist(), votes.by.tolist(), votes.labels.tolist(), strict=True)
    return {(data.train.name(row), votes.names[by], data.classes[label]) for row, by, label in triples}


def written(text, **options):
    Path("t.csv").write_text(text.replace(" ", "\n"))
    return open_data("t.csv", **options)


def test_the_consensus_beats_the_majority_and_each_annotator_is_seen_through():
    wide, true = crowd()
    audit = nlc.audit(wide, annotators=["ann", "bo", "cy"])
    found = pd.DataFrame(audit.consensus).set_index("id").loc[wide.id]
    errors = (found.consensus != true).sum()
    assert errors < min((found.majority != true).sum() / 4, (wide.ann != true).sum())
    assert found.probability[found.consensus != true].mean() < found.probability.quantile(0.1)
    assert (
        found.agreeing.to_numpy() == wide[["ann", "bo", "cy"]].eq(found.consensus.to_numpy(), axis=0).sum(axis=1)
    ).all()
    assert {row["id"]: row["suggested"] for row in audit.labels} == found.consensus.to_dict()
    assert [row["annotator"] for row in audit.annotators] == ["bo", "cy", "ann"]
    for row in audit.annotators:
        assert row["quality"] == pytest.approx((wide[row["annotator"]] == true).mean(), abs=0.04)
    worst = audit.confusions[0]
    assert (worst["annotator"], worst["true"], worst["given"]) == ("cy", "birch", "ash")
    assert worst["share"] > 0.9
    birches = audit.method(audit.data.train.x.array).argmax(1)[true == "birch"]
    assert (birches == 1).float().mean() > (found.majority[true == "birch"] == "birch").mean() + 0.2

    cleaned = audit.apply(above=0).data
    assert list(cleaned.columns) == [*wide.columns[:-3], "label"]
    assert cleaned.label.tolist() == found.consensus.tolist()


def test_a_class_with_a_vote_is_considered_among_many():
    rng = np.random.default_rng(0)
    true = torch.arange(600) % 60
    given = true.where(torch.from_numpy(rng.random(600) < 0.5), torch.from_numpy(rng.integers(0, 60, 600)))
    votes = Votes(
        torch.arange(600).repeat(3), torch.arange(3).repeat_interleave(600), torch.cat([given, true, true]), list("abc")
    )
    judged = judge_features(torch.from_numpy(rng.normal(size=(600, 70))), Labels.of(given, 60), votes=votes)
    assert (judged.verdict().suggested == true).float().mean() > 0.97


@pytest.mark.parametrize("share_mistakes", [False, True])
def test_only_shared_mistakes_lower_the_confidence(share_mistakes, monkeypatch):
    """Annotators either guess at random, or are misled by the same looks as the features show."""
    generator = torch.Generator().manual_seed(0)
    true, centres = torch.arange(900) % 6, torch.randn(6, 70, generator=generator) * 0.3
    x = centres[true] + torch.randn(900, 70, generator=generator)
    if share_mistakes:
        said = torch.cdist(x + 0.8 * torch.randn(3, 900, 70, generator=generator), centres[None]).argmin(2)
    else:
        said = true.where(
            torch.rand(3, 900, generator=generator) > 0.4, torch.randint(6, (3, 900), generator=generator)
        )
    votes = Votes(torch.arange(900).repeat(3), torch.arange(3).repeat_interleave(900), said.flatten(), list("abc"))
    labels = Labels.of(said[0].where(said[1] != said[2], said[1]), 6)
    judged = judge_features(x, labels, votes=votes)
    monkeypatch.setattr(Annotators, "calibrated", lambda _, posterior, __: posterior)
    plain = judge_features(x, labels, votes=votes)
    assert torch.equal(judged.verdict().suggested, plain.verdict().suggested)
    errors = (judged.verdict().suggested != true).sum()
    after, before = ((1 - each.posterior.amax(0)).sum() / errors for each in (judged, plain))
    assert 1.5 * before < after < 1.25 if share_mistakes else after == pytest.approx(1, abs=1 / 3)


def test_long_and_wide_tables_hold_the_same_votes():
    wide = crowd(40)[0]
    wide.loc[::3, "bo"] = None
    long = lengthened(wide).sample(frac=1, random_state=0).assign(seconds=range(5, 125))
    one, other = open_data(wide, annotators=["ann", "bo", "cy"]), open_data(long)
    assert (
        cast(one) == cast(other) == set(long.dropna()[["id", "annotator", "label"]].itertuples(index=False, name=None))
    )
    assert one.shape == other.shape == [8]
    majorities = [dict(zip(data.train.names, data.given.tolist(), strict=True)) for data in (one, other)]
    assert majorities[0] == majorities[1]
    assert len(open_data(long.drop(columns="id"), ignore=["seconds"]).given) == 40


def test_votes_follow_spellings_merges_and_the_chosen_classes():
    text = "id,x,Rater_1,Rater_2,Rater_3 a,1,cat,Cat,dog b,2,dog,dog,NA c,4,fox,fox,cat d,7,cat,cat,typo e,9,,,"
    data = written(text)
    assert [data.classes[label] for label in data.given] == ["cat", "dog", "fox", "cat"]
    assert len(cast(data)) == 10
    assert data.skipped() == {"e": "no label"}
    assert {name for name, _, label in cast(written(text, classes=["dog", "cat"])) if label == "dog"} == {"a", "b"}
    Path("review.csv").write_text("id,label\nclass:fox,dog\n")
    assert ("c", "Rater_1", "dog") in cast(written(text, review="review.csv"))


def test_a_table_with_one_label_for_each_sample_has_no_votes_unless_asked():
    text = "patient_id,x,annotator,label p,1,ann,a p,2,ann,b q,4,bo,a q,8,bo,b"
    assert written(text).votes is None
    assert written(text, annotators=["annotator"]).votes.by.tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("id,x,label a,1,u b,2,v", {"annotators": ["who"]}, "no column 'who'"),
        ("id,who,answer a,ann,u a,bo,v", {"annotators": ["who"]}, "which column holds the votes"),
        ("id,x,split,annotator,label a,1,train,ann,u a,1,test,bo,v", {}, "differ in their 'split'"),
    ],
)
def test_unclear_votes_are_refused(text, options, cause):
    with pytest.raises(InputError, match=cause):
        written(text, **options).setup()


def test_rows_without_a_label_get_a_suggestion_and_stay():
    arrays = blobs(150, spread=0.5)
    true = NAMES[arrays["y_train"]]
    frame = pd.DataFrame(arrays["x_train"]).add_prefix("x").assign(label=true)
    frame.loc[::10, "label"] = None
    audit = nlc.audit(frame)
    assert {row["id"]: row["suggested"] for row in audit.unlabelled} == {n: true[n] for n in range(0, 150, 10)}
    chances = [row["probability"] for row in audit.unlabelled]
    assert chances == sorted(chances)
    assert 0.5 < chances[0] <= chances[-1] <= 1
    assert audit.apply(above=0.5).data.equals(frame)


def test_an_export_of_votes_keeps_the_inputs_and_applies_a_review():
    wide = crowd(60)[0].astype({f"x{n}": float for n in range(8)})
    lengthened(wide).to_csv("votes.csv", index=False)
    Path("review.csv").write_text("id,label,drop\ns0,,true\ns1,damson,\n")
    audit = nlc.audit("votes.csv", review="review.csv")
    assert [(row["consensus"], row["probability"]) for row in audit.consensus if row["id"] == "s1"] == [("damson", 1)]
    cleaned = pd.read_csv(audit.apply("cleaned").data)
    pd.testing.assert_frame_equal(cleaned.drop(columns="label"), wide.iloc[1:, :-3].reset_index(drop=True))
    assert cleaned.label.tolist() == [audit.data.classes[label] for label in audit.data.given]


def test_votes_on_images_from_the_audit_to_the_export():
    lines, true = ["path,worker_id,label"], {f"images/{n}.png": KINDS[n % 3] for n in range(61)}
    for n, (name, kind) in enumerate(true.items()):
        save(name, kind, n)
        said = [kind, KINDS[n % 3 - 1] if n % 4 == 0 else kind, KINDS[n % 3 - 1]] if n < 60 else [""]
        lines += [f"{name},w{worker},{label}" for worker, label in enumerate(said)]
    Path("votes.csv").write_text("\n".join(lines), encoding="utf-8")
    cli("audit", "votes.csv", "--out", "run", *FLAGS)
    assert [row["annotator"] for row in rows("run/annotators.csv")] == ["w2", "w1", "w0"]
    assert [(row["id"], row["suggested"].lstrip("'")) for row in rows("run/unlabelled.csv")] == [
        ("images/60.png", "=rows")
    ]
    cli("export", "run", "cleaned", "--above", 0.5)
    assert {row["path"]: row["label"].lstrip("'") for row in rows("cleaned/votes.csv")} == true | {"images/60.png": ""}
    assert Path("cleaned/images/60.png").exists()
