import numpy as np


def build():
    return {"weights": np.arange(4, dtype=np.float32)}
