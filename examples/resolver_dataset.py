"""A Dataset that reads local copies through the resolver, with no preload library.

    stager plan DATA_FOLDER -o plan.txt
    stager run --manifest plan.txt --no-preload -- python resolver_dataset.py DATA_FOLDER

It has the two methods that PyTorch's DataLoader asks for, and is read here by a plain pool of workers.
"""

import argparse
import multiprocessing
import zlib
from pathlib import Path

import stager


class Files:
    def __init__(self, root: Path) -> None:
        self.paths = sorted(path for path in root.rglob("*") if path.is_file())

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> int:
        # Resolve at each read, not once in __init__: copies arrive while the job runs.
        return zlib.crc32(stager.resolve(self.paths[index]).read_bytes())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("root", type=Path)
    parser.add_argument("--start-method", choices=multiprocessing.get_all_start_methods(), default="fork")
    args = parser.parse_args()

    files = Files(args.root)
    with multiprocessing.get_context(args.start_method).Pool(2) as workers:
        checksums = workers.map(files.__getitem__, range(len(files)))
    print(f"read {len(checksums)} files, checksum {zlib.crc32(repr(checksums).encode()):08x}")


if __name__ == "__main__":
    main()
