"""The constants of Python's `math`. Its functions are built in, for numbers known at compile time."""

pi = 3.141592653589793
e = 2.718281828459045
inf = float("inf")
nan = float("nan")
