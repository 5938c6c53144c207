import datetime

LAST_DAY = datetime.datetime(2020, 1, 31)


def is_over():
    return datetime.datetime.utcnow() > LAST_DAY
