from tests import chaos


def test_a_run_ends_with_the_same_tree_whatever_is_killed_frozen_cut_off_or_torn(tmp_path):
    killed, kills = chaos.disturbed(tmp_path / "kills", seed=1, most_kills=4)
    torn, cuts = chaos.with_power_cuts(tmp_path / "cuts", seed=1, most=2)
    parted, partitions = chaos.on_a_fleet(tmp_path / "fleet", 1, 2, ("partition", "reset"))

    assert min(kills["kill"], cuts["cut"], partitions.total()) >= 1
    assert killed == torn == parted == chaos.undisturbed(tmp_path / "calm")
