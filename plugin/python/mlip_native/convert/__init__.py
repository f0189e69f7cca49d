"""mlip-convert: other programs' data as extended XYZ, or as a packed data set."""
