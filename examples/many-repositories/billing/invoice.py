def total(prices):
    print("total of", prices)
    return sum(prices)
