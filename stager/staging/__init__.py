"""Finding scratch and copying to it."""
