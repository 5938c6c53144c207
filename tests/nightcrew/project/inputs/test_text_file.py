"""A user's file reads the same however it was saved, or is refused with the cause."""

import os

import pytest

from common.base.errors import NightcrewError
from nightcrew.project.inputs.text_file import read


def refusal(path, limit=1000):
    with pytest.raises(NightcrewError) as caught:
        read(path, "task file", limit)
    assert str(caught.value).startswith(str(path))
    return str(caught.value)


def test_every_way_of_saving_gives_the_same_text(tmp_path, save):
    (tmp_path / "f").write_bytes(save("café\n日本 🌙\n"))
    assert read(tmp_path / "f", "task file", 1000) == "café\n日本 🌙\n"


@pytest.mark.parametrize(
    ("data", "line", "words"),
    [
        ("a\r\nb\rcafé".encode("cp1252"), 3, "0xE9 is not UTF-8"),
        (b"\xef\xbb\xbfa\n\xe9", 2, "0xE9 is not UTF-8"),
        (b"\xfe\xff" + "a\nb".encode("utf-16-be")[:-1], 2, "cut short"),
        ("a".encode("utf-32"), 1, "UTF-32"),
        ("a\nb".encode("utf-16")[:-1], 2, "cut short"),
        (b"ab\n" + "c".encode("utf-16-le"), 2, "NUL"),
    ],
)
def test_other_encodings_are_refused_with_the_line(tmp_path, data, line, words):
    (tmp_path / "f").write_bytes(data)
    message = refusal(tmp_path / "f")
    assert f"line {line}:" in message
    assert words in message
    assert "Save the file as UTF-8" in message


def test_what_is_not_an_ordinary_file_is_refused_without_waiting(tmp_path):
    os.mkfifo(tmp_path / "fifo")
    (tmp_path / "loop").symlink_to("loop")
    assert "a pipe" in refusal(tmp_path / "fifo")
    assert "a folder" in refusal(tmp_path)
    assert "no such task file" in refusal(tmp_path / "missing")
    assert "cannot be read" in refusal(tmp_path / "loop")


@pytest.mark.skipif(os.geteuid() == 0, reason="root reads every file")
def test_an_unreadable_file_is_refused(tmp_path):
    (tmp_path / "f").touch(mode=0)
    assert "Permission denied" in refusal(tmp_path / "f")


def test_the_limit_is_the_largest_size_read(tmp_path):
    (tmp_path / "f").write_text("12345")
    assert read(tmp_path / "f", "task file", 5) == "12345"
    assert "the limit is 4 bytes" in refusal(tmp_path / "f", limit=4)
