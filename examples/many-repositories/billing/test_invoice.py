import unittest

from invoice import total


class InvoiceTest(unittest.TestCase):
    def test_total(self):
        assert total([2, 3]) == 5
