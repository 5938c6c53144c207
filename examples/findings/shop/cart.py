def postage(total):
    if total >= 50:
        price = 0
    else:
        if total >= 20:
            print("Spend 50 for free postage.")
            price = 3
        else:
            price = 5
    return price
