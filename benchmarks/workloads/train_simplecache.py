"""train.py, reading through fsspec's simplecache. The first argument is the cache's folder."""

import sys

import fsspec
import train

if __name__ == "__main__":
    train.open = fsspec.filesystem("simplecache", target_protocol="file", cache_storage=sys.argv.pop(1)).open
    train.main()
