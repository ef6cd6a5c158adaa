"""A job that computes and saves checkpoints: FOLDER FILES MEGABYTES. It keeps the last two, and prints its times."""

import json
import os
import shutil
import sys
import time

SAVES, COMPUTE_SECONDS = 3, 3

folder, files, megabytes = os.path.expandvars(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
data, seconds = bytes(range(256)) * (megabytes * 10**6 // files // 256), []
for step in range(SAVES):
    time.sleep(COMPUTE_SECONDS)
    started = time.perf_counter()
    os.makedirs(f"{folder}/step-{step}")
    for number in range(files):
        with open(f"{folder}/step-{step}/{number}", "wb") as file:
            file.write(data)
    shutil.rmtree(f"{folder}/step-{step - 2}", ignore_errors=True)
    seconds.append(time.perf_counter() - started)
print(json.dumps({"checksum": len(data) * files, "epoch_seconds": seconds}))
