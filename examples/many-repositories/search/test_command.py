import contextlib
import io
import unittest

from command import main


class CommandTest(unittest.TestCase):
    def test_it_ends_with_the_best_word(self):
        with contextlib.redirect_stdout(io.StringIO()) as output:
            main(["a", "abc"])
        assert output.getvalue().endswith("abc\n")
