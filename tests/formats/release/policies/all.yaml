version: 1
description: every file that was read or opened, and never written
include:
  - reads: {at-least: 0}
