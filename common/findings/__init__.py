"""Reads what linters and type checkers report, and sees when a change only silences them."""
