def postage(total):
    if total >= 50:
        price = 0
    else:
        if total >= 20:
            price = 3
        else:
            price = 5
    print("Postage:", price)
    return price
