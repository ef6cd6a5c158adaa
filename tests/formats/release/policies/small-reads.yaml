version: 1
description: large files that take many small reads, such as databases and HDF5 slices
include:
  - class: small-reads
