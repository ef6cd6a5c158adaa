"""A job: reads the listed files, and says how many of them came from a copy."""

import os
import sys
import zlib
from pathlib import Path

checksum = copies = 0
for path in Path(sys.argv[1]).read_text().splitlines():
    with open(path, "rb") as file:
        checksum = zlib.crc32(file.read(), checksum)
        # The kernel's own account, which no preload library rewrites.
        copies += f"\nino:\t{os.stat(path).st_ino}\n" not in Path(f"/proc/self/fdinfo/{file.fileno()}").read_text()
print(f"{os.uname().nodename} read {checksum} with {copies} copies")
