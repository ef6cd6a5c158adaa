"""The demo's job. It knows nothing of stager: it reads the start of each file in a folder and prints a checksum."""

import hashlib
import os
import sys


def main(root: str) -> None:
    checksum = hashlib.sha256()
    for folder, _, names in sorted(os.walk(root, followlinks=True)):
        for name in sorted(names):
            with open(os.path.join(folder, name), "rb") as file:
                checksum.update(file.read(1 << 20))
    print(checksum.hexdigest()[:16])


if __name__ == "__main__":
    main(sys.argv[1])
