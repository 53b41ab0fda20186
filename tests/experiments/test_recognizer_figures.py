import pytest


def test_the_figure_is_the_mean_of_what_train_and_eval_give(htmtwin):
    data = ("--data", "sample", "--train", 100, "--test", 200)
    found = htmtwin("reproduce", "recognizer", "--design", "digits-tiny", *data, "--runs", 2, "--json").json
    accuracies = [
        100 * htmtwin("train", "digits-tiny", "--model", "m.npz", *data, "--seed", seed, "--json").json["accuracy"]
        for seed in (0, 1)
    ]
    assert found["by_seed"] == {"digits-tiny on sample": accuracies}
    assert found["rows"][0]["measured"] == pytest.approx(sum(accuracies) / 2)
    assert min(accuracies) > 60
