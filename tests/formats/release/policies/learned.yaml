version: 1
description: files that the storage model expects to save more time than their copy takes
use-model: true
include:
  - reads: {at-least: 1}
