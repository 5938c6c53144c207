def best(words):
    print("ranking", words)
    return max(words, key=len)
