"""clusters.py FOLDER: clusters points around three centres with the kmcuda library in FOLDER."""

import ctypes
import random
import sys
from pathlib import Path

PLUS_PLUS, EUCLIDEAN, EVERY_GPU, ON_THE_HOST = 1, 0, 0, -1
CLUSTERS, POINTS, FEATURES = 3, 3000, 2

random.seed(1)
values = []
for index in range(POINTS):
    values += [random.gauss(10 * (index % CLUSTERS), 0.5), random.gauss(0, 0.5)]
samples = (ctypes.c_float * len(values))(*values)
centres = (ctypes.c_float * (CLUSTERS * FEATURES))()
labels = (ctypes.c_uint32 * POINTS)()

(file,) = Path(sys.argv[1]).glob("*KMCUDA*")
method = (PLUS_PLUS, None, ctypes.c_float(0.001), ctypes.c_float(0), EUCLIDEAN)
sizes = (POINTS, FEATURES, CLUSTERS)
seed, half_precision, verbosity = 1, 0, 0
settings = (seed, EVERY_GPU, ON_THE_HOST, half_precision, verbosity)
status = ctypes.CDLL(str(file)).kmeans_cuda(*method, *sizes, *settings, samples, centres, labels, None)
if status:
    sys.exit(f"kmeans_cuda gave {status}")
if any(label != labels[index % CLUSTERS] for index, label in enumerate(labels)):
    sys.exit("a point is in the wrong cluster")
found = sorted((round(x), round(y)) for x, y in zip(centres[::2], centres[1::2], strict=True))
print("centres", *(f"{x},{y}" for x, y in found))
