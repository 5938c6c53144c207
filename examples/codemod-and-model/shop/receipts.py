import datetime


def stamp(text):
    return f"{datetime.datetime.utcnow():%Y-%m-%d} {text}"
