import pytest

from tests import chaos

pytestmark = pytest.mark.slow


def test_a_run_ends_with_the_same_tree_whatever_goes_wrong(tmp_path, monkeypatch):
    # Each restart loads the SDK again, and this one loads three times as fast as the other.
    monkeypatch.setattr(chaos, "WIRES", ("chat",))
    killed, kills = chaos.disturbed(tmp_path / "kills", seed=1, most_kills=4)
    torn, cuts = chaos.with_power_cuts(tmp_path / "cuts", seed=1, most=2)
    parted, partitions = chaos.on_a_fleet(tmp_path / "fleet", 1, 2, ("partition", "reset"))

    assert min(kills["kill"], cuts["cut"], partitions.total()) >= 1
    assert killed == torn == parted == chaos.undisturbed(tmp_path / "calm")
