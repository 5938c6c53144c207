def warn(count):
    if count == 0:
        print("Sold out")
    else:
        if count < 3:
            print("Nearly sold out")
