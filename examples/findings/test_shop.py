import io
import unittest
from contextlib import redirect_stdout

from shop import cart, stock


class ShopTest(unittest.TestCase):
    def test_postage(self):
        assert [cart.postage(total) for total in (10, 20, 50)] == [5, 3, 0]

    def test_low_stock(self):
        with redirect_stdout(io.StringIO()) as printed:
            stock.warn(2)
        assert printed.getvalue() == "Nearly sold out\n"
