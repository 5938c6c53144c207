"""What an entry of `sandbox.hosts` allows. Nothing here opens a connection."""

import pytest

from common.domain.mission.mission import SandboxSpec
from common.sandbox import exposure
from common.sandbox.hosts import Host, Hosts


@pytest.mark.parametrize(
    ("entry", "allowed", "refused"),
    [
        ("Shop.test.", "shop.test:1 SHOP.TEST.:443", "a.shop.test:1 myshop.test:1 shop.test.a:1"),
        ("*.shop.test", "a.shop.test:1 a.b.shop.test:1 *.a.shop.test", "shop.test:1 ashop.test:1"),
        ("shop.test:443", "shop.test:443", "shop.test:80 shop.test"),
        ("127.0.0.5", "127.0.0.5:1 [::ffff:127.0.0.5]:1", "127.5:1 2130706437:1 0x7f000005:1"),
        ("[::1]:80", "[0:0::1]:80", "[::1]:81 ::1 [::1%lo]:80"),
    ],
)
def test_an_entry_allows_what_it_names(entry, allowed, refused):
    asked = [*allowed.split(), *refused.split()]
    assert [host for host in asked if Hosts([entry]).allow(Host.parse(host))] == allowed.split()


def test_every_address_that_is_not_public_counts_as_private():
    private = "0.0.0.0 127.0.0.1 10.0.0.1 172.16.0.1 192.168.0.1 100.64.0.1 169.254.0.1 224.0.0.1"
    private += (
        " :: ::1 fe80::1 fd00::1 fec0::1 ::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::a00:1 2002:a00:1::"
    )
    asked = [*private.split(), "11.0.0.1", "2a00::1", "64:ff9b::b00:1", "shop.test"]
    assert [name for name in asked if Host.parse(name).is_private] == private.split()


def test_what_a_key_and_an_opening_give_up_together_is_said():
    def said(**keys):
        return "".join(exposure.of_keys(SandboxSpec(**keys)))

    key = ("LANG", "ANTHROPIC_API_KEY")
    assert "network and ANTHROPIC_API_KEY in sandbox.env" in said(network=True, env=key)
    assert "the budget is no ceiling" in said(hosts=("shop.test",), env=key)
    assert said(env=key) == said(network=True, env=("LANG",)) == ""


def test_all_ports_of_loopback_are_warned_of():
    said = " ".join(exposure.of_hosts(Hosts(["127.0.0.1", "127.0.0.2:80"])))
    assert said.count("opens every port") == 1
