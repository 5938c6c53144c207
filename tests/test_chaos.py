from tests import chaos


def test_a_run_ends_with_the_same_tree_whatever_is_killed_or_frozen(tmp_path):
    result, blows = chaos.disturbed(tmp_path / "stormy", seed=1, most_kills=6)

    assert blows["kill"] >= 1
    assert result == chaos.undisturbed(tmp_path / "calm")
