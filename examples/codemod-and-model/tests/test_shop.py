import unittest

from shop import orders, receipts, sale


class Shop(unittest.TestCase):
    def test_a_receipt_begins_with_the_date(self):
        assert receipts.stamp("tea")[:4].isdigit()

    def test_an_order_knows_when_it_was_placed(self):
        assert orders.Order("tea").placed.year > 2020

    def test_the_sale_is_over(self):
        assert sale.is_over()
