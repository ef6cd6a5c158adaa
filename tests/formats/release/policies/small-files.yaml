version: 1
description: files that were read, never written, and are below 2 MiB
include:
  - size: {below: 2 MiB}
    reads: {at-least: 1}
