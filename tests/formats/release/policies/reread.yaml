version: 1
description: files of any size that were read again and again
include:
  - passes: {at-least: 1.5}
