#!/usr/bin/env python3
"""Only start up, which is slow where the Python environment lies on shared storage.

stager run --name start -- /shared/env/bin/python import_torch.py
"""

import torch
import torchvision

print(torch.__version__, torchvision.__version__)
