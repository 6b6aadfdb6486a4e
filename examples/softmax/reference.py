def softmax(x):
    return x.double().softmax(-1)
