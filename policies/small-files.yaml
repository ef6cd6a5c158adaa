version: 1
description: files below 2 MiB that were read, and larger ones that were mapped or read at random
include:
  - size: {below: 2 MiB}
    reads: {at-least: 1}
  # A request takes about as long as copying a megabyte, so from here on the copy pays.
  - scattered-reads: {at-least: 1}
