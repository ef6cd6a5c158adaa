version: 1
description: every key that version 1 has
stage-code: true
include:
  - class: [small, small-reads, reread, streamed, barely-touched, written]
    path: ["*.jpg", /far/]
    size: {above: 0, below: 1 MiB}
    bytes-read: {at-least: 1, at-most: 1.5g}
    read-size: {below: 2MB}
    opens: {at-least: 1}
    reads: {at-least: 1}
    passes: {at-most: 2.5}
exclude:
  - path: val/
