"""The flat-array forest, and its import from the libraries that grow it."""
