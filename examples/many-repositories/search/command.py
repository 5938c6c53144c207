from query import best


def main(words):
    print(best(words))
    return 0
