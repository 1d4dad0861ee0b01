"""Tables of toolkits, drivers, GPUs and systems, and the pure rules over them."""
