// clang always includes this header, even where the part has no cuRAND.
